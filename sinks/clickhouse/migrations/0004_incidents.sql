CREATE TABLE IF NOT EXISTS incident_rows
(
    cluster LowCardinality(String),
    pod_uid String,
    container String,
    restart_count UInt32,
    kind LowCardinality(String),
    revision UInt32,
    withdrawn Bool,
    time_ms Int64,
    node LowCardinality(String),
    namespace LowCardinality(String),
    pod String,
    workload_kind LowCardinality(String),
    workload String,
    labels Map(String, String),
    namespace_labels Map(String, String),
    cause LowCardinality(String),
    summary String,
    evidence String,
    gpu_uuids Array(String),
    qos LowCardinality(String),
    memory_request_bytes Nullable(UInt64),
    memory_limit_bytes Nullable(UInt64),
    memory_used_bytes Nullable(UInt64),
    cpu_request_millicores Nullable(UInt64),
    cpu_limit_millicores Nullable(UInt64)
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (cluster, pod_uid, container, restart_count, kind);

CREATE OR REPLACE VIEW incidents AS
SELECT
    fromUnixTimestamp64Milli(time_ms, 'UTC') AS time, cluster, node, namespace, pod, pod_uid, container,
    restart_count, workload_kind, workload, labels, namespace_labels, cause, summary, evidence, gpu_uuids, qos,
    memory_request_bytes, memory_limit_bytes, memory_used_bytes, cpu_request_millicores, cpu_limit_millicores
FROM incident_rows FINAL
WHERE NOT withdrawn;
