-- `record` is the whole record as it was on the wire; the other columns are what SQL needs often.
CREATE TABLE IF NOT EXISTS pod_versions
(
    cluster LowCardinality(String),
    namespace LowCardinality(String),
    name String,
    uid String,
    seen_ms Int64,
    node LowCardinality(String),
    created_ms Int64,
    started_ms Nullable(Int64),
    deleted Bool,
    workload_kind LowCardinality(String),
    workload String,
    labels Map(String, String),
    namespace_labels Map(String, String),
    labels_id UInt64 DEFAULT sipHash64(toJSONString(mapSort(labels)), toJSONString(mapSort(namespace_labels))),
    phase LowCardinality(String),
    reason LowCardinality(String),
    qos LowCardinality(String),
    record String CODEC(ZSTD(3))
)
ENGINE = ReplacingMergeTree
ORDER BY (cluster, namespace, name, uid, seen_ms);

CREATE TABLE IF NOT EXISTS pod_label_sets
(
    labels_id UInt64,
    labels Map(String, String),
    namespace_labels Map(String, String)
)
ENGINE = ReplacingMergeTree
ORDER BY labels_id;

CREATE MATERIALIZED VIEW IF NOT EXISTS pod_label_listing TO pod_label_sets AS
SELECT labels_id, labels, namespace_labels FROM pod_versions;

CREATE TABLE IF NOT EXISTS node_versions
(
    cluster LowCardinality(String),
    node LowCardinality(String),
    seen_ms Int64,
    deleted Bool,
    gpu_count UInt16,
    gpu_model LowCardinality(String),
    labels Map(String, String),
    node_labels_id UInt64 DEFAULT sipHash64(toJSONString(mapSort(labels))),
    record String CODEC(ZSTD(3))
)
ENGINE = ReplacingMergeTree
ORDER BY (cluster, node, seen_ms);

CREATE TABLE IF NOT EXISTS node_label_sets
(
    node_labels_id UInt64,
    node_labels Map(String, String)
)
ENGINE = ReplacingMergeTree
ORDER BY node_labels_id;

CREATE MATERIALIZED VIEW IF NOT EXISTS node_label_listing TO node_label_sets AS
SELECT node_labels_id, labels AS node_labels FROM node_versions;

CREATE TABLE IF NOT EXISTS event_rows
(
    cluster LowCardinality(String),
    namespace LowCardinality(String),
    object_kind LowCardinality(String),
    object_name String,
    object_uid String,
    uid String,
    node LowCardinality(String),
    reason LowCardinality(String),
    count UInt32,
    first_ms Int64,
    last_ms Int64,
    received DateTime('UTC') DEFAULT now(),
    record String CODEC(ZSTD(3))
)
ENGINE = ReplacingMergeTree(count)
ORDER BY (cluster, namespace, object_kind, object_name, uid)
TTL received + INTERVAL 30 DAY;

CREATE OR REPLACE VIEW pods AS
SELECT
    v.cluster AS cluster, v.namespace AS namespace, v.name AS pod, v.uid AS pod_uid,
    argMax(v.node, v.seen_ms) AS node,
    argMax(v.workload_kind, v.seen_ms) AS workload_kind,
    argMax(v.workload, v.seen_ms) AS workload,
    argMax(v.labels, v.seen_ms) AS labels,
    argMax(v.namespace_labels, v.seen_ms) AS namespace_labels,
    argMax(v.phase, v.seen_ms) AS phase,
    argMax(v.reason, v.seen_ms) AS reason,
    argMax(v.qos, v.seen_ms) AS qos,
    fromUnixTimestamp64Milli(min(v.created_ms), 'UTC') AS created,
    fromUnixTimestamp64Milli(min(v.started_ms), 'UTC') AS started,
    fromUnixTimestamp64Milli(min(if(v.deleted, v.seen_ms, NULL)), 'UTC') AS deleted
FROM pod_versions AS v
GROUP BY v.cluster, v.namespace, v.name, v.uid;
