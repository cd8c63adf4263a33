-- The sink sends `node_usage` records here as they are.
CREATE TABLE IF NOT EXISTS usage_inbox
(
    cluster String,
    node String,
    start_ms Int64,
    duration_ms UInt32,
    memory_available_bytes Nullable(UInt64),
    pods_memory_available_bytes Nullable(UInt64),
    containers Array(Tuple(
        pod_uid String, container_id String, namespace String, pod String, container String,
        working_set_bytes Nullable(UInt64), peak_bytes Nullable(UInt64), memory_limit_bytes Nullable(UInt64),
        cpu_us Nullable(UInt64), throttled_us Nullable(UInt64)
    ))
)
ENGINE = Null;

CREATE TABLE IF NOT EXISTS usage_rows
(
    cluster LowCardinality(String),
    node LowCardinality(String),
    container_id String CODEC(ZSTD(3)),
    start_ms Int64 CODEC(DoubleDelta, ZSTD(3)),
    duration_ms UInt32 CODEC(ZSTD(3)),
    received DateTime('UTC') DEFAULT toStartOfHour(now()) + 3600 CODEC(ZSTD(3)),
    pod_uid String CODEC(ZSTD(3)),
    namespace LowCardinality(String),
    pod String CODEC(ZSTD(3)),
    working_set_bytes Nullable(UInt64) CODEC(T64, ZSTD(3)),
    peak_bytes Nullable(UInt64) CODEC(T64, ZSTD(3)),
    memory_limit_bytes Nullable(UInt64) CODEC(ZSTD(3)),
    cpu_us Nullable(UInt64) CODEC(T64, ZSTD(3)),
    throttled_us Nullable(UInt64) CODEC(T64, ZSTD(3))
)
ENGINE = ReplacingMergeTree(duration_ms)
PARTITION BY toMonday(toDateTime(intDiv(start_ms, 1000), 'UTC'))
ORDER BY (cluster, node, container_id, start_ms)
TTL received + INTERVAL 30 DAY;

CREATE MATERIALIZED VIEW IF NOT EXISTS usage_unnesting TO usage_rows AS
SELECT
    cluster, node, used.container_id AS container_id, start_ms, duration_ms, used.pod_uid AS pod_uid,
    used.namespace AS namespace, used.pod AS pod, used.working_set_bytes AS working_set_bytes,
    used.peak_bytes AS peak_bytes, used.memory_limit_bytes AS memory_limit_bytes, used.cpu_us AS cpu_us,
    used.throttled_us AS throttled_us
FROM usage_inbox
ARRAY JOIN containers AS used;

CREATE TABLE IF NOT EXISTS node_memory_rows
(
    cluster LowCardinality(String),
    node LowCardinality(String),
    start_ms Int64 CODEC(DoubleDelta, ZSTD(3)),
    duration_ms UInt32 CODEC(ZSTD(3)),
    received DateTime('UTC') DEFAULT toStartOfHour(now()) + 3600 CODEC(ZSTD(3)),
    memory_available_bytes Nullable(UInt64) CODEC(T64, ZSTD(3)),
    pods_memory_available_bytes Nullable(UInt64) CODEC(T64, ZSTD(3))
)
ENGINE = ReplacingMergeTree(duration_ms)
ORDER BY (cluster, node, start_ms)
TTL received + INTERVAL 30 DAY;

CREATE MATERIALIZED VIEW IF NOT EXISTS node_memory_listing TO node_memory_rows AS
SELECT cluster, node, start_ms, duration_ms, memory_available_bytes, pods_memory_available_bytes FROM usage_inbox;

CREATE TABLE IF NOT EXISTS oom_kill_rows
(
    cluster LowCardinality(String),
    node LowCardinality(String),
    time_ms Int64,
    pod_uid String,
    container_id String,
    scope LowCardinality(String),
    source LowCardinality(String),
    process String,
    process_bytes Nullable(UInt64)
)
ENGINE = ReplacingMergeTree
ORDER BY (cluster, pod_uid, container_id, time_ms);

-- A container is often measured before the API shows its ID, so usage gets its names when it is read.
CREATE TABLE IF NOT EXISTS container_runs
(
    cluster LowCardinality(String),
    container_id String,
    seen_ms Int64,
    created_ms Int64,
    namespace LowCardinality(String),
    pod String,
    pod_uid String,
    container LowCardinality(String),
    role LowCardinality(String),
    workload_kind LowCardinality(String),
    workload String,
    qos LowCardinality(String),
    memory_request_bytes Nullable(UInt64),
    memory_limit_bytes Nullable(UInt64),
    cpu_request_millicores Nullable(UInt64),
    cpu_limit_millicores Nullable(UInt64)
)
ENGINE = ReplacingMergeTree(seen_ms)
ORDER BY (cluster, container_id);

CREATE MATERIALIZED VIEW IF NOT EXISTS container_listing TO container_runs AS
SELECT
    cluster, container_id, seen_ms, created_ms, namespace, name AS pod, uid AS pod_uid, listed.name AS container,
    listed.role AS role, workload_kind, workload, qos,
    listed.requests.memory_bytes AS memory_request_bytes, listed.limits.memory_bytes AS memory_limit_bytes,
    listed.requests.cpu_millicores AS cpu_request_millicores, listed.limits.cpu_millicores AS cpu_limit_millicores
FROM pod_versions
ARRAY JOIN JSONExtract(record, 'containers', 'Array(Tuple(
    name String, role String, container_id String, last_terminated Tuple(container_id String),
    requests Tuple(memory_bytes Nullable(UInt64), cpu_millicores Nullable(UInt64)),
    limits Tuple(memory_bytes Nullable(UInt64), cpu_millicores Nullable(UInt64))
))') AS listed
ARRAY JOIN arrayFilter(id -> id != '', [listed.container_id, listed.last_terminated.container_id]) AS container_id;

CREATE OR REPLACE VIEW container_samples AS
SELECT
    fromUnixTimestamp64Milli(used.start_ms, 'UTC') AS start, used.duration_ms / 1000 AS duration_seconds,
    used.cluster AS cluster, used.node AS node,
    if(run.pod != '', run.namespace, used.namespace) AS namespace, if(run.pod != '', run.pod, used.pod) AS pod,
    if(run.pod != '', run.pod_uid, used.pod_uid) AS pod_uid, run.container AS container,
    used.container_id AS container_id, run.workload_kind AS workload_kind, run.workload AS workload,
    used.working_set_bytes AS working_set_bytes, used.peak_bytes AS peak_bytes,
    run.memory_request_bytes AS memory_request_bytes, used.memory_limit_bytes AS memory_limit_bytes,
    used.cpu_us / 1000000 AS cpu_seconds, used.throttled_us / 1000000 AS throttled_seconds
FROM usage_rows AS used FINAL
LEFT ANY JOIN (SELECT * FROM container_runs FINAL) AS run
    ON used.cluster = run.cluster AND used.container_id = run.container_id;
