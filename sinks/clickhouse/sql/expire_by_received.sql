ALTER TABLE {table:Identifier} MODIFY TTL received + toIntervalDay({days:UInt32})
