/* Printing tensors. Each function ends with a line end. */
#ifndef TD_CLI_PRINT_H
#define TD_CLI_PRINT_H

#include <stdio.h>

#include "kernels/base/shape.h"

/* What print() gives for the array in NumPy 2.3 and later, with the default options. */
void td_print_numpy(FILE *out, const td_type *type, const void *data);

/* {"dtype", "shape", "values"}, with every value exact. */
void td_print_json(FILE *out, const td_type *type, const void *data);

#endif
