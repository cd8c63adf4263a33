SELECT
    (SELECT max(total_replicas) FROM system.replicas WHERE database = currentDatabase() AND table = 'buckets') AS replicas,
    (SELECT max(shard_num) FROM system.clusters WHERE cluster = currentDatabase()) AS shards
