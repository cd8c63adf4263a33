CREATE TABLE IF NOT EXISTS alert_rows
(
    cluster LowCardinality(String),
    fingerprint String,
    rule LowCardinality(String),
    status LowCardinality(String),
    severity LowCardinality(String),
    started_ms Int64,
    since_ms Nullable(Int64),
    updated_ms Nullable(Int64),
    resolved_ms Nullable(Int64),
    resolution LowCardinality(String),
    node LowCardinality(String),
    namespace LowCardinality(String),
    pod String,
    pod_uid String,
    container String,
    workload_kind LowCardinality(String),
    workload String,
    labels Map(String, String),
    namespace_labels Map(String, String),
    gpu_uuids Array(String),
    team String,
    cost_centre String,
    gpus_held Nullable(Float64),
    cost_per_hour Nullable(Float64),
    currency LowCardinality(String),
    summary String,
    advice String,
    evidence String,
    time_ms Int64 MATERIALIZED coalesce(resolved_ms, updated_ms, started_ms),
    -- A repeated firing message never replaces the resolved one.
    revision UInt64 MATERIALIZED time_ms + if(status = 'resolved', bitShiftLeft(toInt64(1), 62), 0)
)
ENGINE = ReplacingMergeTree(revision)
ORDER BY (cluster, fingerprint, started_ms);

CREATE OR REPLACE VIEW alerts AS
SELECT
    fromUnixTimestamp64Milli(started_ms, 'UTC') AS started,
    fromUnixTimestamp64Milli(coalesce(since_ms, started_ms), 'UTC') AS since,
    fromUnixTimestamp64Milli(resolved_ms, 'UTC') AS resolved,
    cluster, fingerprint, rule, status, severity, resolution, node, namespace, pod, pod_uid, container,
    workload_kind, workload, labels, namespace_labels, gpu_uuids, team, cost_centre, gpus_held, cost_per_hour, currency,
    summary, advice, evidence
FROM alert_rows FINAL;
