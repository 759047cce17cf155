/* Shapes, and tensor types: a dtype with a shape. */
#ifndef TD_BASE_SHAPE_H
#define TD_BASE_SHAPE_H

#include "kernels/base/dtype.h"

enum { TD_MAX_RANK = 16 };

typedef struct {
  int rank;
  int64_t extents[TD_MAX_RANK];
} td_shape;

typedef struct {
  td_dtype dtype;
  td_shape shape;
} td_type;

/* Makes a type from untrusted numbers. Refuses too high a rank, a negative extent, and extents
 * whose product in bytes, leaving zeros out, passes 2^63. So in a type that came from here no
 * product of extents overflows. */
TD_MUST_USE td_status td_type_make(td_dtype dtype, const int64_t *extents, size_t rank,
                                   td_type *out_type, td_error *err);

int64_t td_shape_count(const td_shape *shape);
bool td_shape_equal(const td_shape *a, const td_shape *b);

static inline size_t td_type_bytes(const td_type *type) {
  return (size_t)td_shape_count(&type->shape) * td_dtype_size(type->dtype);
}

/* The strides of row-major data, in elements. */
void td_dense_strides(const td_shape *shape, int64_t out_strides[TD_MAX_RANK]);

/* NumPy's rule. out_shape may be a. Its size is not checked; td_type_make() does that. */
TD_MUST_USE td_status td_shape_broadcast(const td_shape *a, const td_shape *b, td_shape *out_shape,
                                         td_error *err);

typedef struct {
  char text[TD_MAX_RANK * 21 + 3];
} td_shape_text;

/* "[2,3]" */
td_shape_text td_format_shape(const td_shape *shape);

typedef struct {
  char text[sizeof(td_shape_text) + 8];
} td_type_text;

/* "f32[2,3]" */
td_type_text td_format_type(const td_type *type);

#endif
