#include "server/store/tree.h"

/* The first node for which compare gives less than bound. */
static td_tree_node *first_below(const td_tree *tree, const void *key, int bound) {
  td_tree_node *best = NULL;
  for (td_tree_node *node = tree->root; node;) {
    bool qualifies = tree->compare(key, node) < bound;
    if (qualifies) best = node;
    node = qualifies ? node->left : node->right;
  }
  return best;
}

td_tree_node *td_tree_first_from(const td_tree *tree, const void *key) {
  return first_below(tree, key, 1);
}

td_tree_node *td_tree_first_after(const td_tree *tree, const void *key) {
  return first_below(tree, key, 0);
}

td_tree_node *td_tree_find(const td_tree *tree, const void *key) {
  td_tree_node *node = tree->root;
  for (int order; node && (order = tree->compare(key, node));)
    node = order < 0 ? node->left : node->right;
  return node;
}

void td_tree_insert(td_tree *tree, const void *key, td_tree_node *node, uint64_t priority) {
  td_tree_node **link = &tree->root;
  while (*link && (*link)->priority > priority)
    link = tree->compare(key, *link) < 0 ? &(*link)->left : &(*link)->right;

  /* The subtree that the node displaces is split at the key, into its two children. */
  td_tree_node *rest = *link, **before = &node->left, **after = &node->right;
  while (rest) {
    if (tree->compare(key, rest) < 0) {
      *after = rest;
      after = &rest->left;
      rest = rest->left;
    } else {
      *before = rest;
      before = &rest->right;
      rest = rest->right;
    }
  }
  *before = *after = NULL;
  node->priority = priority;
  *link = node;
  tree->count++;
}

void td_tree_remove(td_tree *tree, const void *key) {
  td_tree_node **link = &tree->root;
  for (int order; (order = tree->compare(key, *link));)
    link = order < 0 ? &(*link)->left : &(*link)->right;

  td_tree_node *before = (*link)->left, *after = (*link)->right;
  while (before && after) {
    if (before->priority > after->priority) {
      *link = before;
      link = &before->right;
      before = before->right;
    } else {
      *link = after;
      link = &after->left;
      after = after->left;
    }
  }
  *link = before ? before : after;
  tree->count--;
}
