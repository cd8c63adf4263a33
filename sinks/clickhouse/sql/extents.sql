SELECT b.cluster AS cluster, min(b.bucket_ms) AS first_ms, max(b.horizon_ms) AS horizon_ms, max(b.origin) AS origin
FROM buckets AS b
GROUP BY b.cluster
