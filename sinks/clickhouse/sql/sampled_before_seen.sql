-- Nodes whose first sample is older than their first version.
SELECT cluster, node, seen_ms, sampled_ms
FROM (SELECT v.cluster, v.node, min(v.seen_ms) AS seen_ms FROM node_versions AS v GROUP BY v.cluster, v.node) AS seen
INNER JOIN (SELECT cluster, node, min(since_ms) AS sampled_ms FROM inventories GROUP BY cluster, node) AS sampled
    USING (cluster, node)
WHERE sampled_ms < seen_ms
