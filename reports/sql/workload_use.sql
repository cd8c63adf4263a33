-- How each workload used what it held. A bucket is quiet only if its use was measured: unknown use is not idle.
WITH
    holds AS
    (
        WITH
            l.measured_gpu_us > 0 AND 100 * ifNull(l.busy_gpu_us, 0) < {idle_percent:Float64} * l.measured_gpu_us AS quiet,
            toInt64(start) * 1000 + l.from_offset_ms AS began_ms,
            toInt64(start) * 1000 + l.to_offset_ms AS ended_ms
        SELECT
            roundDown(toUInt32(start), {edges_s:Array(UInt32)}) AS edge_s, cluster, gpu, l.pod_uid AS uid, l.pod AS name,
            l.gpu_model AS model, l.mig_profile AS mig_profile, l.namespace AS namespace,
            if(l.workload = '', concat('Pod/', l.pod), concat(l.workload_kind, '/', l.workload)) AS workload,
            l.labels_id AS labels_id, l.node_labels_id AS node_labels_id,
            sum(l.gpu_us) AS us, sum(l.measured_gpu_us) AS measured_us, sum(l.busy_gpu_us) AS busy_us,
            sumIf(l.measured_gpu_us, quiet) AS quiet_us, maxIf(ended_ms, NOT quiet) AS active_ms,
            min(began_ms) AS first, max(ended_ms) AS last, max(l.peak_memory_bytes) AS memory,
            max(l.busy_gpu_us / nullIf(l.measured_gpu_us, 0)) AS use,
            max(l.gpu_us / greatest(1, ended_ms - began_ms) / 1000) AS share
        FROM ledger_rows FINAL
        ARRAY JOIN lines AS l
        WHERE start >= toDateTime({from_s:UInt32}, 'UTC') AND start < toDateTime({to_s:UInt32}, 'UTC')
            AND ({cluster:String} = '' OR cluster = {cluster:String}) AND l.state = 'held'
        GROUP BY edge_s, cluster, gpu, uid, name, model, mig_profile, namespace, workload, labels_id, node_labels_id
    )
SELECT
    toInt64(edge_s) * 1000 AS time_ms, 'held' AS state, cluster, model, mig_profile, namespace, workload,
    mapFilter((key, _) -> has({label_keys:Array(String)}, key), p.labels) AS labels,
    mapFilter((key, _) -> has({label_keys:Array(String)}, key), p.namespace_labels) AS namespace_labels,
    mapFilter((key, _) -> has({node_label_keys:Array(String)}, key), n.node_labels) AS node_labels,
    sum(us) AS gpu_us, sum(measured_us) AS measured_gpu_us, sum(busy_us) AS busy_gpu_us, sum(quiet_us) AS quiet_gpu_us,
    min(first) AS first_ms, max(last) AS last_ms, max(active_ms) AS last_active_ms,
    max(memory) AS peak_memory_bytes, max(use) AS peak_use, max(share) AS largest_share,
    max(gpus_of_pod) AS most_gpus_in_a_pod
FROM (SELECT *, uniqExact(gpu) OVER (PARTITION BY cluster, namespace, name, uid) AS gpus_of_pod FROM holds) AS h
LEFT ANY JOIN pod_label_sets AS p ON h.labels_id = p.labels_id
LEFT ANY JOIN node_label_sets AS n ON h.node_labels_id = n.node_labels_id
GROUP BY edge_s, cluster, model, mig_profile, namespace, workload, labels, namespace_labels, node_labels
