/* A stand-in for NVML. It is built against NVIDIA's own header, which checks each signature and gives each layout.
 * GPU 0 is busy, and GPU 1 is in MIG mode. With OLD_DRIVER, it lacks what drivers before R510 lack. */
#include <nvml.h>
#include <stdio.h>

#define MIB (1ULL << 20)

static int is_initialized;
static char devices[2];

static int index_of(nvmlDevice_t device) { return *(char **)&device - devices; }

nvmlReturn_t nvmlInit_v2(void) {
  is_initialized = 1;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetCount_v2(unsigned int *count) {
  *count = 2;
  return is_initialized ? NVML_SUCCESS : NVML_ERROR_UNINITIALIZED;
}

nvmlReturn_t nvmlDeviceGetHandleByIndex_v2(unsigned int index, nvmlDevice_t *device) {
  *(char **)device = devices + index;
  return index < 2 ? NVML_SUCCESS : NVML_ERROR_INVALID_ARGUMENT;
}

nvmlReturn_t nvmlDeviceGetUUID(nvmlDevice_t device, char *uuid, unsigned int length) {
  if (length < NVML_DEVICE_UUID_V2_BUFFER_SIZE) return NVML_ERROR_INSUFFICIENT_SIZE;
  sprintf(uuid, "GPU-%d", index_of(device));
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetUtilizationRates(nvmlDevice_t device, nvmlUtilization_t *rates) {
  if (index_of(device) == 1) return NVML_ERROR_NOT_SUPPORTED;
  *rates = (nvmlUtilization_t){.gpu = 87, .memory = 12};
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetMemoryInfo(nvmlDevice_t device, nvmlMemory_t *memory) {
  if (index_of(device) == 1) return NVML_ERROR_NO_PERMISSION;
  *memory = (nvmlMemory_t){.total = 81559 * MIB, .used = 70500 * MIB, .free = 11059 * MIB};
  return NVML_SUCCESS;
}

#ifndef OLD_DRIVER
nvmlReturn_t nvmlDeviceGetMemoryInfo_v2(nvmlDevice_t device, nvmlMemory_v2_t *memory) {
  if (memory->version != nvmlMemory_v2) return NVML_ERROR_ARGUMENT_VERSION_MISMATCH;
  if (index_of(device) == 1) return NVML_ERROR_NO_PERMISSION;
  memory->total = 81559 * MIB, memory->reserved = 500 * MIB, memory->used = 70000 * MIB, memory->free = 11059 * MIB;
  return NVML_SUCCESS;
}

nvmlReturn_t nvmlDeviceGetComputeRunningProcesses_v3(nvmlDevice_t device, unsigned int *count, nvmlProcessInfo_t *found) {
  unsigned int room = *count;
  if (index_of(device) == 1) return NVML_ERROR_NO_PERMISSION;
  *count = 2;
  if (room < 2) return NVML_ERROR_INSUFFICIENT_SIZE;
  found[0] = (nvmlProcessInfo_t){.pid = 10, .usedGpuMemory = NVML_VALUE_NOT_AVAILABLE};
  found[1] = (nvmlProcessInfo_t){.pid = 11, .usedGpuMemory = 69000 * MIB};
  return NVML_SUCCESS;
}
#endif
