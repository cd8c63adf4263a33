/* A stand-in for libnvidia-ml.so.1, so that the real pynvml runs without a GPU.
 *
 * Every call reads the file named by NVML_STAND_IN, whose lines are "KEY VALUE...", such as "0.util 71 30".
 * A missing key is NOT_SUPPORTED. The value "!15" is that error code. "0.all" answers for every key of GPU 0.
 */
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum { OK = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, DRIVER_NOT_LOADED = 9, VALUE_SIZE = 96 };
typedef unsigned long long u64;
typedef uintptr_t handle; /* the GPU's index plus one */

static int lookup(const char *key, char *value) {
    FILE *file = fopen(getenv("NVML_STAND_IN"), "r");
    if (!file) return DRIVER_NOT_LOADED;
    char line[256];
    size_t length = strlen(key);
    int status = NOT_SUPPORTED;
    while (status == NOT_SUPPORTED && fgets(line, sizeof line, file)) {
        if (strncmp(line, key, length) || line[length] != ' ') continue;
        line[strcspn(line, "\n")] = 0;
        snprintf(value, VALUE_SIZE, "%s", line + length + 1);
        status = value[0] == '!' ? atoi(value + 1) : OK;
    }
    fclose(file);
    return status;
}

static int text(handle gpu, const char *name, char *value) {
    char key[64];
    snprintf(key, sizeof key, "%d.all", (int)gpu - 1);
    int status = lookup(key, value);
    if (status != NOT_SUPPORTED) return status;
    snprintf(key, sizeof key, "%d.%s", (int)gpu - 1, name);
    return lookup(key, value);
}

static int numbers(handle gpu, const char *name, int variant, u64 out[4]) {
    char key[48], value[VALUE_SIZE];
    snprintf(key, sizeof key, variant < 0 ? "%s" : "%s%d", name, variant);
    int status = text(gpu, key, value);
    memset(out, 0, 4 * sizeof *out);
    if (status == OK) sscanf(value, "%llu %llu %llu %llu", out, out + 1, out + 2, out + 3);
    return status;
}

/* A counter is "VALUE RATE SINCE": it has risen by RATE a second from the epoch millisecond SINCE. */
static u64 counter(const u64 n[4]) {
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    return n[0] + n[1] * (now.tv_sec * 1000ULL + now.tv_nsec / 1000000 - n[2]) / 1000;
}

#define READ(name, variant) u64 n[4]; int status = numbers(gpu, name, variant, n); if (status) return status
#define ONE(function, type, name) \
    int nvmlDeviceGet##function(handle gpu, type *out) { READ(name, -1); *out = n[0]; return OK; }
#define ONE_OF(function, name) \
    int nvmlDeviceGet##function(handle gpu, int which, unsigned *out) { READ(name, which); *out = n[0]; return OK; }
#define CODEC(function, name) \
    int nvmlDeviceGet##function(handle gpu, unsigned *percent, unsigned *period_us) { \
        READ(name, -1); *percent = n[0]; *period_us = 167000; return OK; }

int nvmlInitWithFlags(unsigned flags) { char value[VALUE_SIZE]; return lookup("driver", value); }
int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int code) { return "stand-in error"; }

int nvmlSystemGetDriverVersion(char *out, unsigned size) {
    char value[VALUE_SIZE];
    int status = lookup("driver", value);
    if (status == OK) snprintf(out, size, "%s", value);
    return status;
}

int nvmlDeviceGetCount_v2(unsigned *count) {
    char value[VALUE_SIZE];
    int status = lookup("count", value);
    if (status == OK) *count = atoi(value);
    return status;
}

int nvmlDeviceGetHandleByIndex_v2(unsigned index, handle *out) {
    char value[VALUE_SIZE];
    *out = index + 1;
    int status = text(*out, "uuid", value);
    return status == NOT_SUPPORTED ? INVALID_ARGUMENT : status;
}

int nvmlDeviceGetUUID(handle gpu, char *out, unsigned size) { return text(gpu, "uuid", out); }
int nvmlDeviceGetName(handle gpu, char *out, unsigned size) { return text(gpu, "name", out); }

struct pci { char legacy_id[16]; unsigned domain, bus, device, device_id, subsystem_id; char bus_id[32]; };
int nvmlDeviceGetPciInfo_v3(handle gpu, struct pci *out) {
    READ("pci_bus", -1);
    out->bus = n[0];
    snprintf(out->bus_id, sizeof out->bus_id, "00000000:%02X:00.0", out->bus);
    return OK;
}

ONE(MinorNumber, unsigned, "minor")
ONE(PowerUsage, unsigned, "milliwatts")
ONE(EnforcedPowerLimit, unsigned, "limit_milliwatts")
ONE(PcieReplayCounter, unsigned, "pcie_replays")
ONE(CurrentClocksEventReasons, u64, "throttle")
ONE_OF(Temperature, "celsius") /* as on drivers before GetTemperatureV */
ONE_OF(ClockInfo, "mhz")
ONE_OF(PcieThroughput, "pcie_kib")
CODEC(EncoderUtilization, "encoder")
CODEC(DecoderUtilization, "decoder")

int nvmlDeviceGetUtilizationRates(handle gpu, unsigned out[2]) {
    READ("util", -1);
    out[0] = n[0], out[1] = n[1];
    return OK;
}

int nvmlDeviceGetTotalEnergyConsumption(handle gpu, u64 *out) { READ("millijoules", -1); *out = counter(n); return OK; }
int nvmlDeviceGetTotalEccErrors(handle gpu, int type, int period, u64 *out) { READ("ecc", type); *out = n[0]; return OK; }

struct memory { unsigned version; u64 total, reserved, free, used; };
int nvmlDeviceGetMemoryInfo_v2(handle gpu, struct memory *out) {
    READ("memory", -1);
    out->total = n[0], out->reserved = n[1], out->used = n[2], out->free = n[0] - n[1] - n[2];
    return OK;
}

int nvmlDeviceGetRemappedRows(handle gpu, unsigned *corrected, unsigned *uncorrected, unsigned *pending, unsigned *failed) {
    READ("remapped", -1);
    *corrected = n[0], *uncorrected = n[1], *pending = n[2], *failed = n[3];
    return OK;
}

struct field { unsigned id, scope; int64_t timestamp, latency; int type, status; u64 value; };
int nvmlDeviceGetFieldValues(handle gpu, int count, struct field *fields) {
    for (struct field *field = fields; field < fields + count; field++) {
        u64 n[4];
        field->status = numbers(gpu, "field", field->id, n);
        field->type = 3; /* unsigned long long */
        field->value = counter(n);
    }
    return OK;
}

struct gpm_metric { unsigned id; int status; double value; const char *names[3]; };
struct gpm_request { unsigned version, count; handle *first, *second; struct gpm_metric metrics[]; };
int nvmlGpmQueryDeviceSupport(handle gpu, unsigned out[2]) { u64 n[4]; out[1] = !numbers(gpu, "gpm", 1, n); return OK; }
int nvmlGpmSampleAlloc(handle **sample) { *sample = calloc(1, sizeof(handle)); return OK; }
int nvmlGpmSampleFree(handle *sample) { free(sample); return OK; }
int nvmlGpmSampleGet(handle gpu, handle *sample) { READ("gpm", 1); *sample = gpu; return OK; }
int nvmlGpmMetricsGet(struct gpm_request *request) {
    if (request->first == request->second || *request->first != *request->second) return INVALID_ARGUMENT;
    for (struct gpm_metric *metric = request->metrics; metric < request->metrics + request->count; metric++) {
        u64 n[4];
        metric->status = numbers(*request->first, "gpm", metric->id, n);
        metric->value = n[0];
    }
    return OK;
}
