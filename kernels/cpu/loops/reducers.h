/* What reduce.c and pick.c both make their reducers from. */
#ifndef TD_CPU_LOOPS_REDUCERS_H
#define TD_CPU_LOOPS_REDUCERS_H

#include "kernels/cpu/loops.h"
#include "kernels/cpu/loops/scalar.h"

#define DEFINE_PAIR(name, T, U)         \
  TD_INLINE T pair_##name(T a, T b) {   \
    U fault = 0;                        \
    return one_##name(a, b, b, &fault); \
  }

/* X(dtype, suffix, T, U, KIND, Index) */
#define FLOATS(X)                                  \
  X(TD_F32, _f32, float, uint32_t, FLOAT, int32_t) \
  X(TD_F64, _f64, double, uint64_t, FLOAT, int32_t)
#define WIDE_INTEGERS(X)                               \
  X(TD_I64, _i64, int64_t, uint64_t, INTEGER, int32_t) \
  X(TD_U64, _u64, uint64_t, uint64_t, INTEGER, int32_t)
#define NARROW_INTEGERS(X)                              \
  X(TD_I8, _i8, int8_t, uint32_t, INTEGER, int16_t)     \
  X(TD_I16, _i16, int16_t, uint32_t, INTEGER, int16_t)  \
  X(TD_I32, _i32, int32_t, uint32_t, INTEGER, int32_t)  \
  X(TD_U8, _u8, uint8_t, uint32_t, INTEGER, int16_t)    \
  X(TD_U16, _u16, uint16_t, uint32_t, INTEGER, int16_t) \
  X(TD_U32, _u32, uint32_t, uint32_t, INTEGER, int32_t)

#define SET(table, prefix, op, ID, suffix)                                 \
  loops->table[TD_OP_##op][ID] =                                           \
      (td_reducer){prefix##rows_##op##suffix, prefix##update_##op##suffix, \
                   prefix##merge_##op##suffix, prefix##update_many_##op##suffix};

#endif
