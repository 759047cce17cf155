/* Finds a device that is there but computes wrongly, before any client's work goes to it. */
#ifndef TD_ENGINE_SELF_CHECK_H
#define TD_ENGINE_SELF_CHECK_H

#include "kernels/backend/backend.h"
#include "kernels/backend/host_pool.h"

/* Runs an elementwise op and a reduction on both backends, and compares the bits. */
TD_MUST_USE td_status td_self_check(td_backend *suspect, td_backend *judge, td_host_pool *pool,
                                    td_error *err);

/* Compiles each CUDA expression of the plugins, and runs none. TD_INVALID_ARGUMENT blames the
 * plugin that the error names, and any other failure the GPU. */
TD_MUST_USE td_status td_check_plugins_compile(td_backend *gpu, td_error *err);

#endif
