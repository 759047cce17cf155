/* Memory that is freed all at once, such as everything that describes one request.
 * One thread at a time may use an arena. */
#ifndef TD_BASE_ARENA_H
#define TD_BASE_ARENA_H

#include "kernels/base/macros.h"

typedef struct {
  /* Optional, and set after init. Asked before bytes are taken from malloc, which it may refuse. */
  bool (*may_take)(void *owner, size_t bytes);
  void *owner;
  char *next;
  size_t left;  /* Bytes at next. */
  size_t taken; /* Bytes from malloc so far. */
  size_t limit; /* The most bytes to take from malloc. */
  bool starved; /* malloc has failed, so the limit is not to blame. */
  struct td_arena_block *blocks;
} td_arena;

/* first is the caller's own memory, used before any is allocated. It may be NULL. */
void td_arena_init(td_arena *arena, void *first, size_t first_bytes, size_t limit);

/* Returns count zeroed items, aligned to 16 bytes, or NULL past the limit, refused or out of
 * memory. A count of 0 gives a pointer that is not NULL. */
TD_MUST_USE void *td_arena_alloc(td_arena *arena, size_t count, size_t item_bytes);

#define TD_ARENA_NEW(arena, type, count) ((type *)td_arena_alloc((arena), (count), sizeof(type)))

/* Frees every allocation. The arena is then empty and may be used again. */
void td_arena_free(td_arena *arena);

#endif
