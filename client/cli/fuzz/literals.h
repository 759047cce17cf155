/* Numbers and strings as a case file spells them. What JSON has no number for is a string: "nan",
 * "-nan", "inf", "-inf", an unsigned integer in digits, or a float's bits after "0x". */
#ifndef TD_CLI_FUZZ_LITERALS_H
#define TD_CLI_FUZZ_LITERALS_H

#include <jansson.h>
#include <stdio.h>

#include "kernels/base/scalar.h"

enum { TD_CASE_VERSION = 1 };

/* A float always has a point or an exponent, and few digits beyond those that tell it apart. */
td_scalar_text td_spell_element(td_dtype dtype, const void *element);
td_scalar_text td_spell_number(td_scalar number);

TD_MUST_USE td_status td_read_element(const json_t *json, td_dtype dtype, td_element *out_element,
                                      td_error *err);
TD_MUST_USE td_status td_read_number(const json_t *json, td_scalar *out_number, td_error *err);

/* In quotes and in ASCII. Python reads it as JSON does. */
void td_write_string(FILE *out, const char *text);

/* Fails with "must be WANTED, got ...". */
TD_MUST_USE td_status td_refuse_json(const json_t *json, const char *wanted, td_error *err);

#endif
