-- The ledger again, sorted by GPU. In `ledger_rows` one GPU's month is spread over every granule.
-- A rebuilt row replaces its copy by the same version, so the two agree.
CREATE TABLE IF NOT EXISTS ledger_by_gpu AS ledger_rows
ENGINE = ReplacingMergeTree(version)
PARTITION BY toYYYYMM(start)
ORDER BY (cluster, gpu, start)
SETTINGS index_granularity = 2048;

CREATE MATERIALIZED VIEW IF NOT EXISTS ledger_copying TO ledger_by_gpu AS
SELECT cluster, start, gpu, version, lines FROM ledger_rows;
