/* An ordered set of nodes that lie inside their owners, so that inserting cannot fail. It is a
 * treap: each step takes logarithmic time, whatever keys a client picks. One thread at a time. */
#ifndef TD_STORE_TREE_H
#define TD_STORE_TREE_H

#include "kernels/base/macros.h"

typedef struct td_tree_node {
  struct td_tree_node *left, *right;
  uint64_t priority;
} td_tree_node;

typedef struct {
  /* Negative, zero or positive, as key is before, at or after node. */
  int (*compare)(const void *key, const td_tree_node *node);
  td_tree_node *root;
  size_t count;
} td_tree;

/* These give NULL if there is none. */
td_tree_node *td_tree_find(const td_tree *tree, const void *key);
td_tree_node *td_tree_first_from(const td_tree *tree, const void *key);
td_tree_node *td_tree_first_after(const td_tree *tree, const void *key);

/* No node has the key yet. priority is a random number. */
void td_tree_insert(td_tree *tree, const void *key, td_tree_node *node, uint64_t priority);

/* A node has the key. */
void td_tree_remove(td_tree *tree, const void *key);

#endif
