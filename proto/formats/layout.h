/* How a tensor lies in a file, and how it becomes row-major and little-endian. */
#ifndef TD_FORMATS_LAYOUT_H
#define TD_FORMATS_LAYOUT_H

#include "kernels/base/shape.h"
#include "proto/formats/source.h"

typedef struct {
  td_type type;
  bool big_endian, column_major;
  uint64_t offset;     /* Of the data. */
  uint64_t source_end; /* How long the whole source must be. The data ends within it. */
} td_layout;

/* Checks the source's length and gives the elements for the caller to free(). Only closing the
 * source may follow. */
TD_MUST_USE td_status td_layout_load(const td_layout *layout, td_source *source, void **out_data,
                                     td_error *err);

#endif
