/* Numbers and lists as people type them on a command line. */
#ifndef TD_CLI_LITERAL_H
#define TD_CLI_LITERAL_H

#include "kernels/base/scalar.h"
#include "kernels/base/shape.h"

/* A tensor in this process. data is NULL if only the type is known, and else is from malloc(). */
typedef struct {
  td_type type;
  void *data;
} td_host_tensor;

/* Whether all of text is one number: 3, -2.5e3, 1+2j, true, nan or -inf, in any case. */
bool td_is_number(const char *text);

/* Refuses an integer that needs more than 64 bits. */
TD_MUST_USE td_status td_parse_number(const char *text, td_scalar *out_number, td_error *err);

/* Whether text sets out to be a tensor: it begins with "[", "WORD:[" or "DTYPE:". */
bool td_is_tensor_literal(const char *text);

/* Takes "[[1,2],[3,4]]", "f32:[1,nan]" and "i8:3". With no dtype in front it is bool, i64, f64 or
 * c128, as NumPy reads it, or u64 for integers that only that can hold. */
TD_MUST_USE td_status td_parse_tensor(const char *text, td_host_tensor *out_tensor, td_error *err);

/* Takes "1024x1024", "2,3" and "[2,3]". Rank 0 is "[]" or "". */
TD_MUST_USE td_status td_parse_shape(const char *text, td_dtype dtype, td_type *out_type,
                                     td_error *err);

#endif
