#include "client/cli/float_digits.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/base/scalar.h"

enum { MAX_DIGITS = 17 };

/* whole x 10^scale */
typedef struct {
  uint64_t whole;
  int scale;
} scaled;

static scaled round_to_digits(double magnitude, int count) {
  char text[40];
  snprintf(text, sizeof text, "%.*e", count - 1, magnitude);
  scaled number = {0};
  const char *at = text;
  for (; *at != 'e'; at++)
    if (*at != '.') number.whole = number.whole * 10 + (uint64_t)(*at - '0');
  number.scale = (int)strtol(at + 1, NULL, 10) - (count - 1);
  return number;
}

static td_decimal spell(scaled number) {
  td_decimal decimal;
  decimal.count = snprintf(decimal.digits, sizeof decimal.digits, "%" PRIu64, number.whole);
  decimal.exponent = number.whole ? number.scale + decimal.count - 1 : 0;
  while (decimal.count > 1 && decimal.digits[decimal.count - 1] == '0')
    decimal.digits[--decimal.count] = '\0';
  return decimal;
}

double td_round_to(double value, td_dtype dtype) {
  return td_scalar_read(dtype, td_scalar_cast(td_scalar_float(value), dtype).bytes).f;
}

static bool reads_back(scaled number, double magnitude, td_dtype dtype) {
  char text[40];
  snprintf(text, sizeof text, "%" PRIu64 "e%d", number.whole, number.scale);
  return td_round_to(strtod(text, NULL), dtype) == magnitude;
}

td_decimal td_shortest_decimal(double magnitude, td_dtype dtype) {
  for (int count = 1; count < MAX_DIGITS; count++) {
    scaled number = round_to_digits(magnitude, count);
    if (reads_back(number, magnitude, dtype)) return spell(number);
    /* Above a power of two the floats are twice as far apart, so the farther neighbour may do. */
    number.whole++;
    if (reads_back(number, magnitude, dtype)) return spell(number);
  }
  return td_rounded_decimal(magnitude, MAX_DIGITS);
}

td_decimal td_rounded_decimal(double magnitude, int count) {
  return spell(round_to_digits(magnitude, count));
}
