-- The latest row holds. `rules` is all of it as JSON; `prices` repeats the prices for SQL, the most specific first.
CREATE TABLE IF NOT EXISTS loaded_rules
(
    loaded_ms Int64,
    rules String,
    currency String,
    prices Array(Tuple(
        words Array(String), cluster String, label_keys Array(String), label_values Array(String), mig_profile String,
        from_ms Int64, to_ms Int64, specificity UInt32, price Decimal(18, 9)
    ))
)
ENGINE = MergeTree
ORDER BY loaded_ms;

-- One row is a whole statement, so closing is atomic. If two race, the earlier holds. `checksum` is its SHA-256.
CREATE TABLE IF NOT EXISTS closed_month_rows
(
    month String,
    from_ms Int64,
    to_ms Int64,
    stored DateTime64(6, 'UTC') DEFAULT now64(6),
    checksum String,
    statement String CODEC(ZSTD(3))
)
ENGINE = MergeTree
ORDER BY (month, stored);

CREATE OR REPLACE VIEW ledger_costs AS
SELECT
    * EXCEPT matching,
    if(empty(matching) OR arrayExists(p -> p.specificity = matching[1].specificity AND p.price != matching[1].price, matching),
        NULL, matching[1].price) AS price_per_gpu_hour,
    toDecimal128(gpu_seconds, 9) * toDecimal128(price_per_gpu_hour, 9) / 3600 AS cost,
    (SELECT argMax(currency, loaded_ms) FROM loaded_rules) AS currency
FROM
(
    SELECT
        *,
        arrayFilter(
            p -> toInt64(start) * 1000 >= p.from_ms AND toInt64(start) * 1000 < p.to_ms
                AND hasAll(extractAll(replaceAll(lower(gpu_model), ' gb', 'gb'), 'rtx|sxm|[a-z0-9]+'), p.words)
                AND (p.cluster = '' OR p.cluster = lower(cluster))
                AND (p.mig_profile = '' OR p.mig_profile = lower(mig_profile))
                AND arrayAll((key, value) -> lower(node_labels[key]) = value, p.label_keys, p.label_values),
            (SELECT argMax(prices, loaded_ms) FROM loaded_rules)
        ) AS matching
    FROM ledger
);
