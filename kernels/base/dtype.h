/* Element types. Data is little-endian. A bool is one byte, and any byte but 0 is true. A complex
 * number is two floats, the real part first. */
#ifndef TD_BASE_DTYPE_H
#define TD_BASE_DTYPE_H

#include "kernels/base/status.h"

typedef enum {
#define TD_DTYPE(ID, ...) TD_##ID,
#include "kernels/base/dtypes.def"
#undef TD_DTYPE
  TD_DTYPE_COUNT
} td_dtype;

typedef enum {
  TD_KIND_BOOL,
  TD_KIND_SIGNED,
  TD_KIND_UNSIGNED,
  TD_KIND_FLOAT,
  TD_KIND_COMPLEX,
  TD_KIND_COUNT
} td_kind;

typedef struct {
  const char *name, *long_name, *protocol_name;
  const char *c_type; /* Of the stored bits, so uint16_t for f16. */
  td_kind kind;
  uint8_t size;   /* Bytes. */
  uint8_t digits; /* Significant bits, without the sign. Of each part, if there are two. */
} td_dtype_info;

extern const td_dtype_info td_dtypes[TD_DTYPE_COUNT];

enum { TD_MAX_DTYPE_SIZE = 16 };

static inline const char *td_dtype_name(td_dtype dtype) { return td_dtypes[dtype].name; }
static inline size_t td_dtype_size(td_dtype dtype) { return td_dtypes[dtype].size; }
static inline td_kind td_dtype_kind(td_dtype dtype) { return td_dtypes[dtype].kind; }
static inline bool td_is_float(td_dtype dtype) { return td_dtype_kind(dtype) == TD_KIND_FLOAT; }
static inline bool td_is_integer(td_dtype dtype) {
  return td_dtype_kind(dtype) == TD_KIND_SIGNED || td_dtype_kind(dtype) == TD_KIND_UNSIGNED;
}

static inline bool td_is_complex(td_dtype dtype) { return td_dtype_kind(dtype) == TD_KIND_COMPLEX; }

/* Whether its arithmetic rounds: a float is real, and this is a float or a pair of them. */
static inline bool td_is_floating(td_dtype dtype) {
  return td_is_float(dtype) || td_is_complex(dtype);
}

/* An element is so many numbers of its part's dtype. A real one is its own only part. */
static inline size_t td_part_count(td_dtype dtype) { return td_is_complex(dtype) ? 2 : 1; }
static inline td_dtype td_part_dtype(td_dtype dtype) {
  return dtype == TD_C64 ? TD_F32 : dtype == TD_C128 ? TD_F64 : dtype;
}

/* The dtype in which arithmetic on dtype is carried out: f32 for f16 and bf16, else itself. */
static inline td_dtype td_working_dtype(td_dtype dtype) {
  return dtype == TD_F16 || dtype == TD_BF16 ? TD_F32 : dtype;
}

/* Takes "f32", "float32" and "FP32", in any case. The error lists the names. */
TD_MUST_USE td_status td_dtype_parse(const char *name, td_dtype *out_dtype, td_error *err);

#endif
