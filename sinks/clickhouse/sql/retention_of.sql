SELECT toUInt32OrZero(extract(engine_full, 'TTL .*toIntervalDay\\D*(\\d+)')) AS days
FROM system.tables
WHERE database = currentDatabase() AND name = {table:String}
