/* Settings, failures and the GPUs themselves. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/standin/internal.h"

standin_state standin;

static _Thread_local int current_device = -1;

void standin_abort(const char *format, ...) {
  va_list args;
  va_start(args, format);
  fputs("CUDA stand-in: ", stderr);
  vfprintf(stderr, format, args);
  fputc('\n', stderr);
  va_end(args);
  abort();
}

void *standin_new(size_t bytes) {
  void *block = calloc(1, bytes);
  STANDIN_REQUIRE(block, "the host has no room for %zu bytes", bytes);
  return block;
}

static long setting(const char *name, long otherwise) {
  const char *text = getenv(name);
  return text ? strtol(text, NULL, 10) : otherwise;
}

__attribute__((constructor)) void standin_reset(void) {
  standin = (standin_state){
      .devices = (int)setting("TENSORD_STANDIN_DEVICES", 1),
      .driver = (int)setting("TENSORD_STANDIN_DRIVER", CUDART_VERSION),
      .sm = (int)setting("TENSORD_STANDIN_SM", 90),
      .vendor = (standin_vendor)setting("TENSORD_STANDIN_VENDOR", STANDIN_SOUND),
      .memory = (size_t)setting("TENSORD_STANDIN_MEMORY", 4 * TD_GIB),
      .fault_at_kernel = setting("TENSORD_STANDIN_FAULT_AT_KERNEL", 0),
  };
  STANDIN_REQUIRE(standin.devices <= STANDIN_MAX_DEVICES, "too many devices");
  current_device = -1;
}

const char *standin_cache_folder(void) {
  const char *folder = getenv("TENSORD_STANDIN_CACHE");
  return folder ? folder : STANDIN_CACHE;
}

bool standin_count_down(atomic_long *counter) { return atomic_fetch_sub(counter, 1) == 1; }

int standin_device(void) {
  STANDIN_REQUIRE(current_device >= 0, "a thread called CUDA without choosing a GPU");
  return current_device;
}

cudaError_t standin_health(void) { return (cudaError_t)standin.faults[standin_device()]; }

static cudaError_t count_call(int device) {
  standin.calls++;
  if (!standin_count_down(&standin.fail_at_call)) return cudaSuccess;
  if (standin.failure == cudaErrorIllegalAddress) standin.faults[device] = standin.failure;
  return standin.failure;
}

cudaError_t standin_enter(void) {
  cudaError_t code = count_call(standin_device());
  return code != cudaSuccess ? code : standin_health();
}

const char *cudaGetErrorString(cudaError_t error) {
  switch (error) {
    case cudaErrorIllegalAddress: return "an illegal memory access was encountered";
    case cudaErrorMemoryAllocation: return "out of memory";
    default: return "a failure that the test asked for";
  }
}

cudaError_t cudaDriverGetVersion(int *driverVersion) {
  *driverVersion = standin.driver;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int *count) {
  if (standin.driver / 1000 < CUDART_VERSION / 1000) return cudaErrorInsufficientDriver;
  if (!standin.devices) return cudaErrorNoDevice;
  cudaError_t code = count_call(0);
  if (code == cudaSuccess) *count = standin.devices;
  return code;
}

cudaError_t cudaGetDeviceProperties(struct cudaDeviceProp *prop, int device) {
  STANDIN_REQUIRE(device >= 0 && device < standin.devices, "there is no GPU %d", device);
  *prop = (struct cudaDeviceProp){.name = "CUDA stand-in (no GPU)",
                                  .major = standin.sm / 10,
                                  .minor = standin.sm % 10,
                                  .memoryPoolsSupported = 1};
  return count_call(device);
}

cudaError_t cudaSetDevice(int device) {
  STANDIN_REQUIRE(device >= 0 && device < standin.devices, "there is no GPU %d", device);
  current_device = device;
  return count_call(device);
}

cudaError_t cudaMemGetInfo(size_t *free, size_t *total) {
  STANDIN_ENTER();
  *total = standin.memory;
  *free = standin.memory - (size_t)standin.device_bytes[current_device];
  return cudaSuccess;
}
