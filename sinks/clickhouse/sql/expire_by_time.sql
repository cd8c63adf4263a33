ALTER TABLE {table:Identifier} MODIFY TTL toDateTime(intDiv(time_ms, 1000)) + toIntervalDay({days:UInt32})
