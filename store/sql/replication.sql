-- `shared` is ClickHouse Cloud's kind, where every server reads the same storage.
SELECT
    engine = 'Replicated'
        OR (SELECT count() FROM system.tables WHERE database = currentDatabase() AND engine LIKE 'Replicated%') > 0
        AS replicated,
    engine = 'Shared' AS shared
FROM system.databases
WHERE name = currentDatabase()
