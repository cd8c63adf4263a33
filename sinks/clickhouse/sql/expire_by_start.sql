ALTER TABLE {table:Identifier} MODIFY TTL start + toIntervalDay({days:UInt32})
