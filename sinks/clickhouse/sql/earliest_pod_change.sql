-- From when the given pod versions change the ledger: the first version from the pod's creation, a later one from
-- when it was seen, and one that only repeats its predecessor (as after a relist) not at all.
SELECT min(if(position = 1, created_ms, seen_ms)) AS from_ms
FROM
(
    SELECT
        uid, created_ms, seen_ms,
        row_number() OVER history AS position,
        (labels_id, workload_kind, workload, deleted) AS billed_as,
        lagInFrame(billed_as) OVER history AS billed_as_before
    FROM pod_versions FINAL
    WHERE cluster = {cluster:String} AND node != ''
        AND namespace IN {namespaces:Array(String)} AND name IN {names:Array(String)}
    WINDOW history AS (PARTITION BY uid ORDER BY seen_ms ROWS BETWEEN 1 PRECEDING AND CURRENT ROW)
)
WHERE seen_ms IN {seen_ms:Array(Int64)} AND (position = 1 OR billed_as != billed_as_before)
HAVING count() > 0
