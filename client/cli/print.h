/* Printing tensors. */
#ifndef TD_CLI_PRINT_H
#define TD_CLI_PRINT_H

#include <stdio.h>

#include "kernels/base/shape.h"

/* What print() gives for the array in NumPy 2.3 and later, with the default options. */
void td_print_numpy(FILE *out, const td_type *type, const void *data);

/* The first element from index on that td_print_numpy() reads. index is one of the tensor's. */
size_t td_next_shown(const td_shape *shape, size_t index);

/* Together these print the line {"dtype", "shape", "values"}, with every value exact. */
void td_print_json_start(FILE *out, const td_type *type);
void td_print_json_values(FILE *out, td_dtype dtype, const void *data, size_t count, bool first);
void td_print_json_end(FILE *out);

#endif
