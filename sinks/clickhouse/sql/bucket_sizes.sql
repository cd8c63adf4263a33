SELECT toInt64(toStartOfFifteenMinutes(start)) * 1000 AS bucket_ms, count() AS samples
FROM sample_rows
WHERE cluster = {cluster:String}
    AND toStartOfFifteenMinutes(start) BETWEEN toDateTime(intDiv({first_ms:Int64}, 1000), 'UTC')
        AND toDateTime(intDiv({last_ms:Int64}, 1000), 'UTC')
GROUP BY bucket_ms
