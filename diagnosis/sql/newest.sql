-- The newest sample of each node that reported in the day before the cluster's newest one, and is not deleted.
SELECT toString(node) AS name, max(toUnixTimestamp64Milli(start) + duration_ms) AS end_ms, max(duration_ms) AS interval_ms
FROM sample_rows
WHERE cluster = {cluster:String}
    AND start >= (SELECT max(start) FROM sample_rows WHERE cluster = {cluster:String}) - INTERVAL 1 DAY
    AND node NOT IN (SELECT node FROM node_versions WHERE cluster = {cluster:String} GROUP BY node HAVING argMax(deleted, seen_ms))
GROUP BY node
ORDER BY end_ms
