/* Untyped numbers, as a client writes them: weak scalars and attribute values. */
#ifndef TD_BASE_SCALAR_H
#define TD_BASE_SCALAR_H

#include "kernels/base/dtype.h"

typedef struct {
  td_kind kind; /* Says which member holds the value. A bool is 0 or 1 in i. */
  union {
    int64_t i;
    uint64_t u;
    double f;
  };
  double imag; /* Of a complex number, whose real part is f. Otherwise 0. */
} td_scalar;

/* One element of a dtype that is known from elsewhere, in the first bytes; the rest are zero. */
typedef struct {
  _Alignas(double) unsigned char bytes[TD_MAX_DTYPE_SIZE];
} td_element;

enum { TD_ELEMENT_WORDS = sizeof(td_element) / sizeof(uint64_t) };

static inline td_scalar td_scalar_bool(bool x) { return (td_scalar){TD_KIND_BOOL, .i = x}; }
static inline td_scalar td_scalar_int(int64_t x) { return (td_scalar){TD_KIND_SIGNED, .i = x}; }
static inline td_scalar td_scalar_uint(uint64_t x) { return (td_scalar){TD_KIND_UNSIGNED, .u = x}; }
static inline td_scalar td_scalar_float(double x) { return (td_scalar){TD_KIND_FLOAT, .f = x}; }
static inline td_scalar td_scalar_complex(double re, double im) {
  return (td_scalar){TD_KIND_COMPLEX, .f = re, .imag = im};
}

/* The exact value of an element. The pointer needs no alignment. */
td_scalar td_scalar_read(td_dtype dtype, const void *element);

/* Converts as the cast op does, so an integer may wrap. */
td_element td_scalar_cast(td_scalar scalar, td_dtype dtype);

/* Converts a number that a user gave for dtype. Only a complex dtype takes a complex number. A
 * float takes any other, rounded to nearest. The rest refuse a fraction and a number out of their
 * range, with a message that has both. */
TD_MUST_USE td_status td_scalar_fit(td_scalar scalar, td_dtype dtype, td_element *out_element,
                                    td_error *err);

typedef struct {
  char text[56];
} td_scalar_text;

/* "true", "-3", "0.1" or "1-2.5j": text that reads back as the same number. */
td_scalar_text td_format_scalar(td_scalar scalar);

#endif
