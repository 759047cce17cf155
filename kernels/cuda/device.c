#include "kernels/cuda/device.h"

#include <stdarg.h>
#include <stdio.h>

td_status td_cuda_device_count(int *out_count, td_error *err) {
  int count = 0, driver = 0;
  cudaError_t code = cudaGetDeviceCount(&count);
  if (code == cudaSuccess && count > 0) {
    *out_count = count;
    return TD_OK;
  }
  if (code == cudaSuccess || code == cudaErrorNoDevice)
    return td_refuse(err, NO_DEVICE,
                     "the NVIDIA driver shows no GPU; check nvidia-smi and CUDA_VISIBLE_DEVICES");
  if (code != cudaErrorInsufficientDriver)
    return td_refuse(err, NO_DEVICE, "CUDA cannot start: %s (error %d)", cudaGetErrorString(code),
                     (int)code);
  if (cudaDriverGetVersion(&driver) != cudaSuccess || driver == 0)
    return td_refuse(err, NO_DEVICE, "there is no NVIDIA driver (libcuda.so.1 was not found)");
  return td_refuse(err, NO_DEVICE,
                   "the NVIDIA driver is too old: it supports CUDA %d.%d, and this build needs %d",
                   driver / 1000, driver % 1000 / 10, CUDART_VERSION / 1000);
}

static td_status unusable(int index, cudaError_t code, td_error *err) {
  return td_refuse(err, NO_DEVICE, "cuda:%d cannot be used: %s (error %d)", index,
                   cudaGetErrorString(code), (int)code);
}

td_status td_cuda_device_open(int index, td_cuda_device *out_device, td_error *err) {
  int count;
  TD_TRY(td_cuda_device_count(&count, err));
  if (index < 0 || index >= count)
    return td_refuse(err, NO_DEVICE, "there is no cuda:%d; the driver shows %d GPU%s", index, count,
                     count == 1 ? "" : "s");
  struct cudaDeviceProp properties;
  cudaError_t code = cudaGetDeviceProperties(&properties, index);
  if (code != cudaSuccess) return unusable(index, code, err);

  *out_device = (td_cuda_device){.index = index, .sm = properties.major * 10 + properties.minor};
  snprintf(out_device->model, sizeof out_device->model, "%.127s", properties.name);
  if (out_device->sm < TD_CUDA_OLDEST_SM)
    return td_refuse(
        err, NO_DEVICE,
        "cuda:%d (%s) is too old: it has compute capability %d.%d, and %d.%d is needed", index,
        out_device->model, properties.major, properties.minor, TD_CUDA_OLDEST_SM / 10,
        TD_CUDA_OLDEST_SM % 10);
  if (!properties.memoryPoolsSupported)
    return td_refuse(err, NO_DEVICE,
                     "cuda:%d (%s) has no stream-ordered memory pools; on a virtual GPU, enable "
                     "unified memory",
                     index, out_device->model);
  code = cudaSetDevice(index);
  if (code == cudaSuccess) code = cudaMemGetInfo(&out_device->free_bytes, &out_device->total_bytes);
  return code == cudaSuccess ? TD_OK : unusable(index, code, err);
}

td_status td_cuda_device_fail(td_cuda_device *device, cudaError_t code, td_error *err) {
  int first = 0;
  if (atomic_compare_exchange_strong(&device->fault, &first, (int)code)) first = (int)code;
  return td_refuse(err, DEVICE_FAULT, "cuda:%d has failed until the daemon restarts: %s (error %d)",
                   device->index, cudaGetErrorString((cudaError_t)first), first);
}

td_status td_cuda_device_enter(td_cuda_device *device, td_error *err) {
  cudaError_t code = cudaSetDevice(device->index);
  int fault = atomic_load(&device->fault);
  if (fault) return td_cuda_device_fail(device, (cudaError_t)fault, err);
  return td_cuda_check(device, code, "selecting the GPU", err);
}

/* After one of these every call in the context fails, and only a new process helps. */
static bool is_sticky(cudaError_t code) {
  switch (code) {
    case cudaErrorECCUncorrectable:
    case cudaErrorNvlinkUncorrectable:
    case cudaErrorContained:
    case cudaErrorIllegalAddress:
    case cudaErrorLaunchTimeout:
    case cudaErrorContextIsDestroyed:
    case cudaErrorAssert:
    case cudaErrorHardwareStackError:
    case cudaErrorIllegalInstruction:
    case cudaErrorMisalignedAddress:
    case cudaErrorInvalidAddressSpace:
    case cudaErrorInvalidPc:
    case cudaErrorLaunchFailure:
    case cudaErrorTensorMemoryLeak:
    case cudaErrorMpsClientTerminated:
    case cudaErrorExternalDevice: return true;
    default: return false;
  }
}

td_status td_cuda_check(td_cuda_device *device, cudaError_t code, const char *doing,
                        td_error *err) {
  if (code == cudaSuccess) return TD_OK;
  if (is_sticky(code)) return td_cuda_device_fail(device, code, err);
  if (code == cudaErrorMemoryAllocation)
    return td_refuse(err, OUT_OF_MEMORY, "cuda:%d ran out of memory while %s", device->index,
                     doing);
  return td_fail(err, TD_INTERNAL, "cuda:%d failed while %s: %s (error %d)", device->index, doing,
                 cudaGetErrorString(code), (int)code);
}

void td_cuda_log(const td_cuda_device *device, bool is_warning, const char *format, ...) {
  char line[1024];
  int length = snprintf(line, sizeof line, "cuda:%d ", device->index);
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(line + length, sizeof line - (size_t)length, format, arguments);
  va_end(arguments);
  if (device->log)
    device->log(is_warning, line);
  else
    fprintf(stderr, "%s\n", line);
}
