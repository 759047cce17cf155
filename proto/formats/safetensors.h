/* Writing .safetensors. Reading is behind archive.h. */
#ifndef TD_FORMATS_SAFETENSORS_H
#define TD_FORMATS_SAFETENSORS_H

#include "kernels/base/shape.h"
#include "kernels/base/text.h"

/* Appends everything before the data of a file whose tensors follow in this order. */
TD_MUST_USE td_status td_safetensors_preamble(const char *const *keys, const td_type *types,
                                              size_t count, td_text *out_text, td_error *err);

#endif
