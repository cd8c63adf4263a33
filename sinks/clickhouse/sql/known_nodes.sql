-- The nodes that, as far as the store knows, existed at the given time.
SELECT node
FROM
(
    SELECT node, seen_ms, deleted, 1 AS is_object FROM node_versions WHERE cluster = {cluster:String}
    UNION ALL
    SELECT node, since_ms, false, 0 FROM inventories WHERE cluster = {cluster:String}
)
WHERE seen_ms < {at_ms:Int64}
GROUP BY node
HAVING NOT argMaxIf(deleted, seen_ms, is_object)
