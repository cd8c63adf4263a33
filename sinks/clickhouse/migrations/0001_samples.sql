-- The unit of storage is one GPU over one interval, with its shares nested, so a replay replaces the row whole.
-- Of two rows with one key the longer wins, and of equally long ones the later.
CREATE TABLE IF NOT EXISTS sample_rows
(
    cluster LowCardinality(String),
    node LowCardinality(String),
    gpu_uuid String CODEC(ZSTD(3)),
    start DateTime64(3, 'UTC') CODEC(DoubleDelta, ZSTD(3)),
    duration_ms UInt32 CODEC(ZSTD(3)),
    received DateTime('UTC') DEFAULT toStartOfHour(now()) + 3600 CODEC(ZSTD(3)),
    origin LowCardinality(String),
    driver_version LowCardinality(String),
    gpu_model LowCardinality(String),
    gpu_index Nullable(UInt16) CODEC(ZSTD(3)),
    gpu_minor Nullable(UInt16) CODEC(ZSTD(3)),
    gpu_minor_assumed Bool CODEC(ZSTD(3)),
    pci_bus_id LowCardinality(String),
    status LowCardinality(String),
    util_percent Nullable(Float32) CODEC(ZSTD(3)),
    memory_util_percent Nullable(Float32) CODEC(ZSTD(3)),
    encoder_util_percent Nullable(Float32) CODEC(ZSTD(3)),
    decoder_util_percent Nullable(Float32) CODEC(ZSTD(3)),
    engine_active_percent Nullable(Float32) CODEC(ZSTD(3)),
    sm_active_percent Nullable(Float32) CODEC(ZSTD(3)),
    tensor_active_percent Nullable(Float32) CODEC(ZSTD(3)),
    dram_active_percent Nullable(Float32) CODEC(ZSTD(3)),
    memory_used_bytes Nullable(UInt64) CODEC(ZSTD(3)),
    memory_reserved_bytes Nullable(UInt64) CODEC(ZSTD(3)),
    memory_total_bytes Nullable(UInt64) CODEC(ZSTD(3)),
    power_milliwatts Nullable(UInt32) CODEC(T64, ZSTD(3)),
    power_limit_milliwatts Nullable(UInt32) CODEC(ZSTD(3)),
    energy_millijoules Nullable(UInt64) CODEC(T64, ZSTD(3)),
    temperature_celsius Nullable(UInt16) CODEC(T64, ZSTD(3)),
    memory_temperature_celsius Nullable(UInt16) CODEC(T64, ZSTD(3)),
    sm_clock_mhz Nullable(UInt16) CODEC(ZSTD(3)),
    memory_clock_mhz Nullable(UInt16) CODEC(ZSTD(3)),
    throttle_reasons Nullable(UInt64) CODEC(ZSTD(3)),
    pcie_tx_bytes_per_second Nullable(UInt64) CODEC(T64, ZSTD(3)),
    pcie_rx_bytes_per_second Nullable(UInt64) CODEC(T64, ZSTD(3)),
    pcie_replays Nullable(UInt32) CODEC(ZSTD(3)),
    nvlink_tx_bytes_per_second Nullable(UInt64) CODEC(T64, ZSTD(3)),
    nvlink_rx_bytes_per_second Nullable(UInt64) CODEC(T64, ZSTD(3)),
    ecc_corrected_errors Nullable(UInt64) CODEC(ZSTD(3)),
    ecc_uncorrected_errors Nullable(UInt64) CODEC(ZSTD(3)),
    remapped_rows_correctable Nullable(UInt32) CODEC(ZSTD(3)),
    remapped_rows_uncorrectable Nullable(UInt32) CODEC(ZSTD(3)),
    row_remap_pending Nullable(Bool) CODEC(ZSTD(3)),
    row_remap_failed Nullable(Bool) CODEC(ZSTD(3)),
    compute_slices Nullable(UInt16) CODEC(ZSTD(3)),
    slices Array(Tuple(
        gpu_instance_id UInt16, profile LowCardinality(String), compute_slices UInt16,
        memory_used_bytes Nullable(UInt64), memory_total_bytes Nullable(UInt64)
    )) CODEC(ZSTD(3)),
    -- `pod_uid` is the node's word and `owner` the processor's join. The ledger makes its own join.
    shares Array(Tuple(
        kind LowCardinality(String), namespace LowCardinality(String), pod String, pod_uid String,
        container LowCardinality(String), device_id String, mig_profile LowCardinality(String),
        offset_ms UInt32, duration_ms UInt32, gpu_us UInt32, busy_gpu_us Nullable(UInt32),
        energy_millijoules Nullable(UInt64), memory_used_bytes Nullable(UInt64), reason LowCardinality(String),
        owner Tuple(pod_uid String, workload_kind LowCardinality(String), workload String)
    )) CODEC(ZSTD(3)),
    gaps Array(Tuple(offset_ms UInt32, duration_ms UInt32, gpu_us UInt32, reason LowCardinality(String))) CODEC(ZSTD(3))
)
ENGINE = ReplacingMergeTree(duration_ms)
PARTITION BY toDate(start)
ORDER BY (cluster, toStartOfFifteenMinutes(start), gpu_uuid, start)
-- By time received: a TTL on `start` would drop a backfill at once.
TTL received + INTERVAL 30 DAY;

-- The sink sends `node_sample` records here as they are. Fields that the wire leaves off arrive as '' or NULL.
CREATE TABLE IF NOT EXISTS sample_inbox
(
    cluster String,
    node String,
    start_ms Int64,
    duration_ms UInt32,
    origin String,
    driver_version String,
    gpus Array(Tuple(
        uuid String, model String, `index` Nullable(UInt16), minor Nullable(UInt16), minor_assumed Bool,
        pci_bus_id String, status String,
        util_percent Nullable(Float32), memory_util_percent Nullable(Float32),
        encoder_util_percent Nullable(Float32), decoder_util_percent Nullable(Float32),
        engine_active_percent Nullable(Float32), sm_active_percent Nullable(Float32),
        tensor_active_percent Nullable(Float32), dram_active_percent Nullable(Float32),
        memory_used_bytes Nullable(UInt64), memory_reserved_bytes Nullable(UInt64), memory_total_bytes Nullable(UInt64),
        power_milliwatts Nullable(UInt32), power_limit_milliwatts Nullable(UInt32), energy_millijoules Nullable(UInt64),
        temperature_celsius Nullable(UInt16), memory_temperature_celsius Nullable(UInt16),
        sm_clock_mhz Nullable(UInt16), memory_clock_mhz Nullable(UInt16), throttle_reasons Nullable(UInt64),
        pcie_tx_bytes_per_second Nullable(UInt64), pcie_rx_bytes_per_second Nullable(UInt64),
        pcie_replays Nullable(UInt32),
        nvlink_tx_bytes_per_second Nullable(UInt64), nvlink_rx_bytes_per_second Nullable(UInt64),
        ecc_corrected_errors Nullable(UInt64), ecc_uncorrected_errors Nullable(UInt64),
        remapped_rows_correctable Nullable(UInt32), remapped_rows_uncorrectable Nullable(UInt32),
        row_remap_pending Nullable(Bool), row_remap_failed Nullable(Bool),
        compute_slices Nullable(UInt16),
        slices Array(Tuple(
            gpu_instance_id UInt16, profile String, compute_slices UInt16,
            memory_used_bytes Nullable(UInt64), memory_total_bytes Nullable(UInt64)
        )),
        shares Array(Tuple(
            kind String, namespace String, pod String, pod_uid String,
            container String, device_id String, mig_profile String,
            offset_ms UInt32, duration_ms UInt32, gpu_us UInt32, busy_gpu_us Nullable(UInt32),
            energy_millijoules Nullable(UInt64), memory_used_bytes Nullable(UInt64), reason String,
            owner Tuple(pod_uid String, workload_kind String, workload String)
        )),
        gaps Array(Tuple(offset_ms UInt32, duration_ms UInt32, gpu_us UInt32, reason String))
    ))
)
ENGINE = Null;

CREATE MATERIALIZED VIEW IF NOT EXISTS sample_unnesting TO sample_rows AS
SELECT
    cluster, node, gpu.uuid AS gpu_uuid, fromUnixTimestamp64Milli(start_ms, 'UTC') AS start, duration_ms,
    origin, driver_version, gpu.model AS gpu_model, gpu.`index` AS gpu_index, gpu.minor AS gpu_minor,
    gpu.minor_assumed AS gpu_minor_assumed, gpu.pci_bus_id AS pci_bus_id, if(gpu.status = '', 'ok', gpu.status) AS status,
    gpu.util_percent AS util_percent, gpu.memory_util_percent AS memory_util_percent,
    gpu.encoder_util_percent AS encoder_util_percent, gpu.decoder_util_percent AS decoder_util_percent,
    gpu.engine_active_percent AS engine_active_percent, gpu.sm_active_percent AS sm_active_percent,
    gpu.tensor_active_percent AS tensor_active_percent, gpu.dram_active_percent AS dram_active_percent,
    gpu.memory_used_bytes AS memory_used_bytes, gpu.memory_reserved_bytes AS memory_reserved_bytes,
    gpu.memory_total_bytes AS memory_total_bytes,
    gpu.power_milliwatts AS power_milliwatts, gpu.power_limit_milliwatts AS power_limit_milliwatts,
    gpu.energy_millijoules AS energy_millijoules,
    gpu.temperature_celsius AS temperature_celsius, gpu.memory_temperature_celsius AS memory_temperature_celsius,
    gpu.sm_clock_mhz AS sm_clock_mhz, gpu.memory_clock_mhz AS memory_clock_mhz,
    gpu.throttle_reasons AS throttle_reasons,
    gpu.pcie_tx_bytes_per_second AS pcie_tx_bytes_per_second, gpu.pcie_rx_bytes_per_second AS pcie_rx_bytes_per_second,
    gpu.pcie_replays AS pcie_replays,
    gpu.nvlink_tx_bytes_per_second AS nvlink_tx_bytes_per_second,
    gpu.nvlink_rx_bytes_per_second AS nvlink_rx_bytes_per_second,
    gpu.ecc_corrected_errors AS ecc_corrected_errors, gpu.ecc_uncorrected_errors AS ecc_uncorrected_errors,
    gpu.remapped_rows_correctable AS remapped_rows_correctable,
    gpu.remapped_rows_uncorrectable AS remapped_rows_uncorrectable,
    gpu.row_remap_pending AS row_remap_pending, gpu.row_remap_failed AS row_remap_failed,
    gpu.compute_slices AS compute_slices, gpu.slices AS slices, gpu.shares AS shares, gpu.gaps AS gaps
FROM sample_inbox
ARRAY JOIN gpus AS gpu;

CREATE OR REPLACE VIEW gpu_samples AS
SELECT
    start, duration_ms / 1000 AS duration_seconds, cluster, node, gpu_uuid, gpu_model, gpu_index, gpu_minor,
    gpu_minor_assumed, pci_bus_id, driver_version, origin, status,
    util_percent, memory_util_percent, encoder_util_percent, decoder_util_percent,
    engine_active_percent, sm_active_percent, tensor_active_percent, dram_active_percent,
    memory_used_bytes, memory_reserved_bytes, memory_total_bytes,
    power_milliwatts / 1000 AS power_watts, power_limit_milliwatts / 1000 AS power_limit_watts,
    energy_millijoules / 1000 AS energy_joules,
    temperature_celsius, memory_temperature_celsius, sm_clock_mhz, memory_clock_mhz, throttle_reasons,
    pcie_tx_bytes_per_second, pcie_rx_bytes_per_second, pcie_replays,
    nvlink_tx_bytes_per_second, nvlink_rx_bytes_per_second,
    ecc_corrected_errors, ecc_uncorrected_errors, remapped_rows_correctable, remapped_rows_uncorrectable,
    row_remap_pending, row_remap_failed,
    arrayDistinct(arrayMap(s -> concat(s.namespace, '/', s.pod), arrayFilter(s -> s.kind IN ('', 'held'), shares))) AS pods,
    gaps[1].reason AS reason
FROM sample_rows FINAL;

CREATE OR REPLACE VIEW pod_gpu_samples AS
SELECT
    start, share.duration_ms / 1000 AS duration_seconds, cluster, node, gpu_uuid, gpu_model,
    if(share.kind = '', 'held', share.kind) AS kind,
    share.namespace AS namespace, share.pod AS pod,
    if(share.pod_uid != '', share.pod_uid, share.owner.pod_uid) AS pod_uid, share.container AS container,
    share.owner.workload_kind AS workload_kind, share.owner.workload AS workload,
    share.device_id AS device_id, share.mig_profile AS mig_profile,
    toDecimal64(share.gpu_us, 6) / 1000000 AS gpu_seconds,
    toDecimal64(share.busy_gpu_us, 6) / 1000000 AS busy_gpu_seconds,
    share.busy_gpu_us / nullIf(share.duration_ms, 0) / 10 AS util_percent,
    share.memory_used_bytes AS memory_used_bytes,
    share.energy_millijoules / 1000 AS energy_joules,
    share.reason AS reason
FROM sample_rows FINAL
ARRAY JOIN shares AS share;
