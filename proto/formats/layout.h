/* How a tensor lies in a file, and how it becomes row-major and little-endian. */
#ifndef TD_FORMATS_LAYOUT_H
#define TD_FORMATS_LAYOUT_H

#include "kernels/base/scalar.h"
#include "kernels/base/shape.h"
#include "proto/formats/source.h"

typedef struct {
  td_type type;
  bool big_endian, column_major;
  uint64_t offset;     /* Of the data. */
  uint64_t source_end; /* How long the whole source must be. The data ends within it. */
} td_layout;

/* How far a tensor has been read. Start from {0}, and free() whole at the end. */
typedef struct {
  uint64_t done;
  td_element split; /* The element in which the last piece ended. */
  char *whole;      /* A column-major tensor, which cannot be turned piece by piece. */
} td_layout_cursor;

/* As td_tensor_file_read(). Only closing the source may follow. */
TD_MUST_USE td_status td_layout_read(const td_layout *layout, td_source *source,
                                     td_layout_cursor *cursor, void *out, size_t bytes,
                                     td_error *err);

#endif
