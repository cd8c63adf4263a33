-- The pods in the last sample that a node began before some moment.
WITH (
    SELECT max(start_ms) FROM node_memory_rows
    WHERE cluster = {cluster:String} AND node = {node:String} AND start_ms <= {at_ms:Int64}
        AND start_ms + duration_ms > {at_ms:Int64} - 300000
) AS sample_ms
SELECT run.namespace AS namespace, run.pod AS pod, run.pod_uid AS pod_uid,
    toUInt64(sum(ifNull(used.peak_bytes, 0))) AS amount, sum(run.memory_request_bytes) AS requested
FROM (
    SELECT container_id, max(peak_bytes) AS peak_bytes FROM usage_rows
    WHERE cluster = {cluster:String} AND node = {node:String} AND start_ms = sample_ms
    GROUP BY container_id
) AS used
JOIN (SELECT * FROM container_runs FINAL WHERE cluster = {cluster:String}) AS run ON used.container_id = run.container_id
GROUP BY namespace, pod, pod_uid
ORDER BY amount DESC
LIMIT 8
