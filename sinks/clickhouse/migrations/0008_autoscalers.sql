-- `record` is the whole record as it was on the wire; the other columns are what SQL needs often.
CREATE TABLE IF NOT EXISTS autoscaler_versions
(
    cluster LowCardinality(String),
    namespace LowCardinality(String),
    name String,
    uid String,
    seen_ms Int64,
    deleted Bool,
    labels Map(String, String),
    target_kind LowCardinality(String),
    target_name String,
    min_replicas UInt32,
    max_replicas UInt32,
    current_replicas UInt32,
    desired_replicas UInt32,
    stuck_reason LowCardinality(String),
    stuck_message String,
    record String CODEC(ZSTD(3))
)
ENGINE = ReplacingMergeTree
ORDER BY (cluster, namespace, name, uid, seen_ms);

-- An autoscaler that never worked reports 0 desired replicas, which means unknown.
CREATE OR REPLACE VIEW autoscalers AS
SELECT
    fromUnixTimestamp64Milli(v.seen_ms, 'UTC') AS time,
    fromUnixTimestamp64Milli(leadInFrame(toNullable(v.seen_ms)) OVER versions, 'UTC') AS until,
    v.cluster AS cluster, v.namespace AS namespace, v.name AS autoscaler, v.uid AS autoscaler_uid,
    v.deleted AS deleted, v.labels AS labels, v.target_kind AS workload_kind, v.target_name AS workload,
    v.min_replicas AS min_replicas, v.max_replicas AS max_replicas, v.current_replicas AS current_replicas,
    if(v.desired_replicas = 0 AND v.min_replicas > 0, NULL, v.desired_replicas) AS desired_replicas,
    JSONExtract(
        v.record, 'metrics',
        'Array(Tuple(source String, name String, container String, target_type String, target Float64, current Nullable(Float64)))'
    ) AS metrics,
    JSONExtract(v.record, 'conditions', 'Array(Tuple(type String, status String, reason String, message String))') AS conditions,
    v.stuck_reason AS stuck_reason, v.stuck_message AS stuck_message
FROM autoscaler_versions AS v FINAL
WINDOW versions AS (
    PARTITION BY v.cluster, v.namespace, v.name ORDER BY v.seen_ms, v.deleted DESC ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING
);
