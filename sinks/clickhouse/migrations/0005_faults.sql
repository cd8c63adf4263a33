-- The agent gives no two faults of a node the same millisecond, so equal keys are one fault delivered twice.
CREATE TABLE IF NOT EXISTS fault_rows
(
    cluster LowCardinality(String),
    node LowCardinality(String),
    time_ms Int64,
    gpu_uuid LowCardinality(String),
    xid UInt32,
    severity LowCardinality(String),
    meaning LowCardinality(String),
    message String,
    pods Array(Tuple(namespace String, pod String, pod_uid String, container String))
)
ENGINE = ReplacingMergeTree
ORDER BY (cluster, node, time_ms, gpu_uuid, xid);

CREATE OR REPLACE VIEW gpu_faults AS
SELECT
    fromUnixTimestamp64Milli(time_ms, 'UTC') AS time, cluster, node, gpu_uuid, xid, severity, meaning, message,
    arrayDistinct(arrayMap(p -> concat(p.namespace, '/', p.pod), arrayFilter(p -> p.pod != '', affected))) AS pods,
    arrayDistinct(arrayMap(p -> p.pod_uid, arrayFilter(p -> p.pod_uid != '', affected))) AS pod_uids
FROM (SELECT * EXCEPT pods, pods AS affected FROM fault_rows FINAL);
