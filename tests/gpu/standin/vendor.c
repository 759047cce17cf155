/* Also takes the place of kernels/cuda/libraries/loader.c. */
#include "tests/gpu/standin/vendor.h"

#include <dlfcn.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/scalar.h"
#include "kernels/cuda/libraries/loader.h"

td_status td_cuda_load(const td_cuda_library_file *library, void **out_handle, td_error *err) {
  if (standin.vendor == STANDIN_ABSENT)
    return td_fail(err, TD_UNAVAILABLE, "there is no %s", library->file);
  *out_handle = NULL;
  return TD_OK;
}

/* The default scope is the caller's, so a module finds its own. */
void *td_cuda_symbol(void *handle, const char *name) {
  (void)handle;
  return dlsym(RTLD_DEFAULT, name);
}

static void *element(const standin_work *work, const void *data, td_dtype dtype, int64_t at) {
  size_t size = td_dtype_size(dtype);
  return standin_resolve((const char *)data + at * (int64_t)size, size, work->device);
}

double standin_read(const standin_work *work, const void *data, td_dtype dtype, int64_t at) {
  return td_scalar_read(dtype, element(work, data, dtype, at)).f;
}

void standin_write(const standin_work *work, void *data, td_dtype dtype, int64_t at, double value) {
  if (standin.vendor == STANDIN_WRONG && at % 100 == 5) value += 1;
  td_element rounded = td_scalar_cast(td_scalar_float(value), dtype);
  memcpy(element(work, data, dtype, at), &rounded, td_dtype_size(dtype));
}

double standin_factor(const void *factor, td_dtype dtype) {
  return dtype == TD_F64 ? *(const double *)factor : *(const float *)factor;
}

double standin_to_tf32(double value) {
  int exponent;
  double fraction = frexp(value, &exponent);
  return ldexp(rint(fraction * 2048), exponent - 11);
}

double standin_relu(double value) {
  return standin.vendor == STANDIN_LOSES_NAN || !isnan(value) ? fmax(value, 0) : value;
}

void standin_use_workspace(const standin_work *work, void *workspace, size_t bytes) {
  standin.vendor_calls++;
  if (!bytes) return;
  STANDIN_REQUIRE((uintptr_t)workspace % 256 == 0, "a workspace is misaligned");
  memset(standin_resolve(workspace, bytes, work->device), 0xff, TD_MIN(bytes, 64 * TD_KIB));
}

void *standin_create(size_t bytes) {
  standin.objects++;
  return standin_new(bytes);
}

void standin_destroy(void *object) {
  standin.objects--;
  free(object);
}
