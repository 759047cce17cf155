/* Tells a file's format from its first bytes. */
#ifndef TD_FORMATS_SNIFF_H
#define TD_FORMATS_SNIFF_H

#include "proto/formats/source.h"

typedef enum { TD_FORMAT_NPY, TD_FORMAT_NPZ, TD_FORMAT_SAFETENSORS } td_format;

/* For any other file, the error says what it seems to be and what to do about it. */
TD_MUST_USE td_status td_sniff(td_source *source, td_format *out_format, td_error *err);

#endif
