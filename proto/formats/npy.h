/* NumPy's .npy format, versions 1 to 3. */
#ifndef TD_FORMATS_NPY_H
#define TD_FORMATS_NPY_H

#include "kernels/base/text.h"
#include "proto/formats/layout.h"

#define TD_NPY_MAGIC "\x93NUMPY"

/* Reads everything before the data. */
TD_MUST_USE td_status td_npy_locate(td_source *source, td_layout *out_layout, td_error *err);

/* Parses the header's Python dictionary, which ends with a NUL. Sets the layout's type and orders.
 */
TD_MUST_USE td_status td_npy_parse_header(const char *header, td_layout *out_layout, td_error *err);

/* Appends everything before the data. */
TD_MUST_USE td_status td_npy_preamble(const td_type *type, td_text *out_text, td_error *err);

/* The letter of a kind in a NumPy type string such as "<f4". */
static inline char td_npy_kind_letter(td_kind kind) {
  static const char letters[TD_KIND_COUNT] = {[TD_KIND_BOOL] = 'b',
                                              [TD_KIND_SIGNED] = 'i',
                                              [TD_KIND_UNSIGNED] = 'u',
                                              [TD_KIND_FLOAT] = 'f',
                                              [TD_KIND_COMPLEX] = 'c'};
  return letters[kind];
}

#endif
