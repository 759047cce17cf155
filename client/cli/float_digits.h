/* The decimal digits of floats, as NumPy chooses them. */
#ifndef TD_CLI_FLOAT_DIGITS_H
#define TD_CLI_FLOAT_DIGITS_H

#include "kernels/base/dtype.h"

/* The number d.ddd x 10^exponent. Only zero has digits that end in 0. */
typedef struct {
  char digits[24];
  int count, exponent;
} td_decimal;

/* magnitude is finite and not negative in all of these. */

/* The fewest digits that read back as the same value of dtype. */
td_decimal td_shortest_decimal(double magnitude, td_dtype dtype);

/* Rounded to count significant digits, from 1 to 17. */
td_decimal td_rounded_decimal(double magnitude, int count);

/* The nearest value of dtype. */
double td_round_to(double value, td_dtype dtype);

#endif
