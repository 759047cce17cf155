/* What the models of cuBLASLt and cuDNN share. They follow the libraries' manuals for the calls
 * that the backend makes, and take every liberty that those allow. */
#ifndef TD_TESTS_GPU_STANDIN_VENDOR_H
#define TD_TESTS_GPU_STANDIN_VENDOR_H

#include "kernels/base/dtype.h"
#include "tests/gpu/standin/internal.h"

/* Elements of device memory, for work that is running. */
double standin_read(const standin_work *work, const void *data, td_dtype dtype, int64_t at);
void standin_write(const standin_work *work, void *data, td_dtype dtype, int64_t at, double value);

/* alpha or beta. */
double standin_factor(const void *factor, td_dtype dtype);

double standin_to_tf32(double value);
double standin_relu(double value);

/* Counts a call that is running, and spoils its workspace. */
void standin_use_workspace(const standin_work *work, void *workspace, size_t bytes);

/* A zeroed object that counts among standin.objects. */
void *standin_create(size_t bytes);
void standin_destroy(void *object);

#endif
