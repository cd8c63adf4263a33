-- "From this moment the node had these GPUs." Written for the first sample of each unbroken run, so the latest
-- row before any moment gives the node's GPUs then, in whatever order samples came. Extra rows change nothing.
CREATE TABLE IF NOT EXISTS inventories
(
    cluster LowCardinality(String),
    node LowCardinality(String),
    since_ms Int64,
    gpu_uuids Array(String),
    gpu_models Array(LowCardinality(String))
)
ENGINE = ReplacingMergeTree
ORDER BY (cluster, node, since_ms);

-- A bucket needs rebuilding while sum(marks) > max(built). Never expire these rows: the counts are versions.
-- `horizon_ms` is how far the cluster's time is accounted for.
CREATE TABLE IF NOT EXISTS buckets
(
    cluster LowCardinality(String),
    bucket_ms Int64,
    marks SimpleAggregateFunction(sum, UInt64),
    built SimpleAggregateFunction(max, UInt64),
    horizon_ms SimpleAggregateFunction(max, Int64),
    origin SimpleAggregateFunction(max, String)
)
ENGINE = AggregatingMergeTree
ORDER BY (cluster, bucket_ms);

-- One row for a GPU and a bucket, its lines nested, so that a rebuild with fewer lines leaves none behind.
-- `gpu` is the UUID, or 'node/NAME' for the GPUs of a node whose agent has not named them.
-- `version` is (milliseconds sampled << 40) + marks: a rebuild that saw less never wins, even after samples expire.
CREATE TABLE IF NOT EXISTS ledger_rows
(
    cluster LowCardinality(String),
    start DateTime('UTC') CODEC(Delta, ZSTD(1)),
    gpu LowCardinality(String),
    version UInt64 CODEC(ZSTD(1)),
    lines Array(Tuple(
        state LowCardinality(String), node LowCardinality(String), gpu_model LowCardinality(String),
        namespace LowCardinality(String), pod String, pod_uid String, container LowCardinality(String),
        workload_kind LowCardinality(String), workload String, labels_id UInt64, node_labels_id UInt64,
        mig_profile LowCardinality(String), reason LowCardinality(String),
        gpu_us UInt64, measured_gpu_us UInt64, busy_gpu_us Nullable(UInt64), energy_millijoules Nullable(UInt64),
        peak_memory_bytes Nullable(UInt64), from_offset_ms UInt32, to_offset_ms UInt32
    )) CODEC(ZSTD(1))
)
ENGINE = ReplacingMergeTree(version)
PARTITION BY toYYYYMM(start)
ORDER BY (cluster, start, gpu);

-- When each GPU counted as capacity. `gpus` is above 1 only for the unnamed GPUs of a Node.
CREATE OR REPLACE VIEW presence AS
WITH
    toInt64(4102444800000) AS forever_ms,
    stretches AS
    (
        SELECT
            cluster, node, at_ms AS from_ms,
            leadInFrame(at_ms, 1, forever_ms) OVER (PARTITION BY cluster, node ORDER BY at_ms, is_inventory
                ROWS BETWEEN CURRENT ROW AND 1 FOLLOWING) AS to_ms,
            maxIf(at_ms, is_inventory) OVER so_far AS inventory_ms,
            anyLastIf(gpus_named, is_inventory) OVER so_far AS inventory,
            anyLastIf((deleted, gpu_count, gpu_model), NOT is_inventory) OVER so_far AS object
        FROM
        (
            SELECT cluster, node, since_ms AS at_ms, 1 AS is_inventory,
                CAST(arrayZip(gpu_uuids, gpu_models), 'Array(Tuple(String, String))') AS gpus_named,
                false AS deleted, 0 AS gpu_count, '' AS gpu_model
            FROM inventories FINAL
            UNION ALL
            SELECT cluster, node, seen_ms, 0, [], deleted, gpu_count, toString(gpu_model) FROM node_versions FINAL
        )
        WINDOW so_far AS (PARTITION BY cluster, node ORDER BY at_ms, is_inventory ROWS UNBOUNDED PRECEDING)
    )
SELECT
    here.cluster AS cluster, here.node AS node, here.gpu AS gpu, here.gpu_model AS gpu_model, toUInt16(1) AS gpus,
    here.from_ms AS from_ms,
    -- A GPU leaves a silent node when it turns up on another.
    least(here.to_ms, if(next.since_ms = 0, forever_ms, next.since_ms)) AS to_ms
FROM
(
    SELECT cluster, node, named.1 AS gpu, named.2 AS gpu_model, from_ms, to_ms, inventory_ms
    FROM stretches ARRAY JOIN inventory AS named
    WHERE NOT object.1
) AS here
ASOF LEFT JOIN (SELECT cluster, arrayJoin(gpu_uuids) AS gpu, since_ms FROM inventories) AS next
    ON here.cluster = next.cluster AND here.gpu = next.gpu AND here.inventory_ms < next.since_ms
UNION ALL
SELECT cluster, node, concat('node/', node), object.3, object.2, from_ms, to_ms
FROM stretches
WHERE NOT object.1 AND empty(inventory) AND object.2 > 0;

CREATE OR REPLACE VIEW ledger AS
SELECT
    entry.start AS start, entry.cluster AS cluster, entry.line.node AS node,
    if(startsWith(entry.gpu, 'node/'), '', entry.gpu) AS gpu_uuid, entry.line.gpu_model AS gpu_model,
    entry.line.state AS state, entry.line.namespace AS namespace, entry.line.pod AS pod,
    entry.line.pod_uid AS pod_uid, entry.line.container AS container,
    entry.line.workload_kind AS workload_kind, entry.line.workload AS workload,
    of_pod.labels AS labels, of_pod.namespace_labels AS namespace_labels, of_node.node_labels AS node_labels,
    entry.line.mig_profile AS mig_profile, entry.line.reason AS reason,
    toDecimal64(entry.line.gpu_us, 6) / 1000000 AS gpu_seconds,
    toDecimal64(entry.line.measured_gpu_us, 6) / 1000000 AS measured_gpu_seconds,
    toDecimal64(entry.line.busy_gpu_us, 6) / 1000000 AS busy_gpu_seconds,
    entry.line.energy_millijoules / 1000 AS energy_joules
FROM (SELECT cluster, start, gpu, line FROM ledger_rows FINAL ARRAY JOIN lines AS line) AS entry
LEFT ANY JOIN pod_label_sets AS of_pod ON entry.line.labels_id = of_pod.labels_id
LEFT ANY JOIN node_label_sets AS of_node ON entry.line.node_labels_id = of_node.node_labels_id;
