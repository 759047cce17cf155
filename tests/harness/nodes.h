/* Initialisers for the parts of a program that a test writes out. */
#ifndef TD_HARNESS_NODES_H
#define TD_HARNESS_NODES_H

#include "kernels/program/program.h"

/* clang-format off */
#define VALUES(...) \
  (const td_value_id[]){__VA_ARGS__}, sizeof((td_value_id[]){__VA_ARGS__}) / sizeof(td_value_id)
#define NODE(op, ...) {op, VALUES(__VA_ARGS__), NULL, 0}
#define NODE_WITH(op, attr, ...) {op, VALUES(__VA_ARGS__), attr, 1}

/* An attribute that is a list of one integer. */
#define LIST(name, item) \
  {name, TD_VALUE_LIST, .list = &(td_scalar){TD_KIND_SIGNED, .i = (item)}, .list_count = 1}
/* clang-format on */

#endif
