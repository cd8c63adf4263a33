SELECT
    line.state AS state, line.namespace AS namespace, sum(line.gpu_us) AS gpu_us,
    sum(line.measured_gpu_us) AS measured_gpu_us, sum(line.busy_gpu_us) AS busy_gpu_us
FROM ledger_rows FINAL
ARRAY JOIN lines AS line
GROUP BY state, namespace
ORDER BY state, gpu_us DESC, namespace
