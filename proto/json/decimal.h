/* Elements to and from JSON's numbers, exactly, and several times faster than strtod and printf.
 * NaN, Infinity and -Infinity count as numbers. Any thread may call. */
#ifndef TD_JSON_DECIMAL_H
#define TD_JSON_DECIMAL_H

#include "kernels/base/dtype.h"

/* Any double can be written out in full in fewer characters. */
enum { TD_DECIMAL_MAX_READ = 2048 };

typedef struct {
  const char *text;
  size_t length;
  enum { TD_DECIMAL_FINITE, TD_DECIMAL_INFINITE, TD_DECIMAL_NAN } kind;
  bool negative;
  bool cut; /* It has more digits than these, and not only zeros. */
  uint64_t digits;
  int64_t exponent; /* Of ten. */
} td_decimal;

/* Reads the number that starts at text. False if none does, or if it is too long. */
TD_MUST_USE bool td_decimal_scan(const char *text, const char *end, td_decimal *out_number);

/* A float is rounded once, to nearest. For other dtypes it is false unless they hold the number. */
TD_MUST_USE bool td_decimal_store(const td_decimal *number, td_dtype dtype, void *out_element);

enum { TD_DECIMAL_MAX_PRINTED = 32 };

/* Writes the fewest digits that give the element back, also to a reader that goes by way of a
 * double. A bool is true or false. Returns the end, which has no NUL. */
char *td_decimal_print(td_dtype dtype, const void *element, char *out);

#endif
