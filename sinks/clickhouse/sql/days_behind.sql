-- The day that is still running is left alone: it would be summed again after every bucket.
SELECT cluster, day_ms, built
FROM (SELECT *, max(horizon_ms) OVER (PARTITION BY cluster) AS reached_ms FROM day_versions)
WHERE behind AND day_ms + 86400000 <= reached_ms
ORDER BY cluster, day_ms
