/* The routines, an element at a time, with floats in long double. Private to kernels/ref. */
#ifndef TD_REF_ROUTINES_H
#define TD_REF_ROUTINES_H

#include "kernels/backend/bind.h"
#include "kernels/ref/expect.h"

typedef union {
  double f;
  uint64_t u; /* An integer of any dtype, extended by its sign. */
} td_ref_number;

typedef struct {
  const td_plan *plan;
  const td_routine *routine;
  const td_launch *launch;
  const td_host_slots *slots;
  td_range *ranges; /* Or NULL. By position in the result's slot, for a routine that rounds. */
  td_error *err;
  /* The rest is set for the routines that compute. Operands are row-major, or NULL. */
  td_ref_number *operands[TD_ROUTINE_MAX_OPERANDS];
  long double epsilon, least_normal, safe; /* Of the working dtype. Up to safe nothing overflows. */
  long double narrowing;                   /* The epsilon of f16 or bf16, and otherwise 0. */
} td_ref_work;

TD_MUST_USE td_status td_ref_routine(const td_ref_work *work);

/* Has the reference backend give ranges for the routines that it runs from now on. */
void td_ref_keep_ranges(td_backend *ref, td_range *ranges);

/* The parts of td_ref_routine(). The first readies the work for one of the others. */
typedef td_status td_ref_part(const td_ref_work *work);
TD_MUST_USE td_status td_ref_compute(const td_ref_work *work, td_ref_part *part);
td_ref_part td_ref_matmul, td_ref_conv, td_ref_pool, td_ref_softmax, td_ref_norm, td_ref_attention,
    td_ref_scan;

TD_MUST_USE td_status td_ref_check_cancelled(const td_ref_work *work);

/* Steps row-major through the first rank axes. After the last it returns false. */
bool td_ref_next(const td_shape *shape, int rank, int64_t *index);

/* Counted in elements from the start of the slot. */
int64_t td_ref_position(const td_array *array, const int64_t *index);

char *td_ref_element(const td_ref_work *work, const td_array *array, int64_t position);

/* into = op(into, x), as the op of two operands would in dtype. */
void td_ref_combine(int op_id, td_dtype dtype, void *into, const void *x);

/* A true value, and how far from it a device may be that rounds each step in the working dtype. The
 * error is infinite where a step may overflow, and then any answer will do. */
typedef struct {
  long double value, error;
} td_ref_result;

/* A sum that may be taken in any order. Start from zeros. */
typedef struct {
  long double total, magnitude; /* The second is of the finite terms. */
  int64_t count;
} td_ref_sum;

static inline void td_ref_add(td_ref_sum *sum, long double term) {
  sum->total += term;
  if (__builtin_isfinite(term)) sum->magnitude += __builtin_fabsl(term);
  sum->count++;
}

td_ref_result td_ref_total(const td_ref_work *work, const td_ref_sum *sum);

/* These take a position in the result's slot. */
void td_ref_store(const td_ref_work *work, int64_t position, td_ref_result result);
void td_ref_store_integer(const td_ref_work *work, int64_t position, uint64_t value);

#endif
