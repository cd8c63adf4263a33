-- `ledger_rows` summed by UTC day, so that a month reads a hundredth of the rows.
-- `version` is the sum of the day's `buckets.built` as it was before the summing began.
-- A bucket is quiet if it was measured and under 5% busy, and otherwise active.
CREATE TABLE IF NOT EXISTS ledger_days
(
    cluster LowCardinality(String),
    start DateTime('UTC') CODEC(Delta, ZSTD(1)),
    gpu LowCardinality(String),
    version UInt64 CODEC(ZSTD(1)),
    lines Array(Tuple(
        state LowCardinality(String), node LowCardinality(String), gpu_model LowCardinality(String),
        namespace LowCardinality(String), pod String, pod_uid String,
        workload_kind LowCardinality(String), workload String, labels_id UInt64, node_labels_id UInt64,
        mig_profile LowCardinality(String),
        gpu_us UInt64, measured_gpu_us UInt64, busy_gpu_us Nullable(UInt64), idle_gpu_us UInt64,
        energy_millijoules Nullable(UInt64), from_offset_ms UInt32, to_offset_ms UInt32,
        quiet_gpu_us UInt64, active_to_offset_ms UInt32, peak_memory_bytes Nullable(UInt64), peak_use Nullable(Float64),
        largest_share Float64
    )) CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY toYYYYMM(start)
ORDER BY (cluster, start, gpu);

-- Written after the day's rows. Never expire these rows, or expired days would be summed again.
CREATE TABLE IF NOT EXISTS days
(
    cluster LowCardinality(String),
    day_ms Int64,
    built SimpleAggregateFunction(max, UInt64)
)
ENGINE = AggregatingMergeTree
ORDER BY (cluster, day_ms);

-- A day that is behind its buckets must be read from them.
CREATE OR REPLACE VIEW day_versions AS
SELECT b.cluster AS cluster, b.day_ms AS day_ms, b.built AS built, b.built > d.built AS behind, b.horizon_ms AS horizon_ms
FROM
(
    SELECT cluster, intDiv(bucket_ms, 86400000) * 86400000 AS day_ms, sum(built) AS built, max(horizon_ms) AS horizon_ms
    FROM buckets FINAL
    GROUP BY cluster, day_ms
) AS b
LEFT JOIN (SELECT cluster, day_ms, built FROM days FINAL) AS d ON b.cluster = d.cluster AND b.day_ms = d.day_ms;
