CREATE TABLE IF NOT EXISTS migrations (name String, applied DateTime('UTC') DEFAULT now())
ENGINE = ReplacingMergeTree
ORDER BY name
