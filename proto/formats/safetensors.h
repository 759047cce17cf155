/* Writing .safetensors. Reading is behind archive.h. */
#ifndef TD_FORMATS_SAFETENSORS_H
#define TD_FORMATS_SAFETENSORS_H

#include "kernels/base/shape.h"
#include "kernels/base/text.h"

/* Appends everything before the data of a file with one tensor. */
TD_MUST_USE td_status td_safetensors_preamble(const char *key, const td_type *type,
                                              td_text *out_text, td_error *err);

#endif
