SELECT cluster, bucket_ms, marks, horizon_ms
FROM
(
    SELECT
        b.cluster AS cluster, b.bucket_ms AS bucket_ms, sum(b.marks) AS marks, max(b.built) AS built,
        max(max(b.horizon_ms)) OVER (PARTITION BY b.cluster) AS horizon_ms
    FROM buckets AS b
    GROUP BY b.cluster, b.bucket_ms
)
WHERE marks > built
ORDER BY cluster, bucket_ms
