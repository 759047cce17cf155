/* The reference backend: one element at a time, on the calling thread, with sums and math
 * functions in long double. It is slow and obviously right, and the others are tested against it.
 */
#ifndef TD_REF_REF_H
#define TD_REF_REF_H

#include "kernels/backend/backend.h"
#include "kernels/backend/host_pool.h"

/* The pool must outlive the backend. */
TD_MUST_USE td_status td_ref_open(td_host_pool *memory, td_backend **out_backend, td_error *err);

#endif
