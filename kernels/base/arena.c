#include "kernels/base/arena.h"

#include <stdlib.h>
#include <string.h>

enum { ALIGNMENT = 16, SMALLEST_BLOCK = 4096, LARGEST_SPARE = 1 << 20 };

struct td_arena_block {
  struct td_arena_block *previous;
  _Alignas(ALIGNMENT) char data[];
};

void td_arena_init(td_arena *arena, void *first, size_t first_bytes, size_t limit) {
  *arena = (td_arena){.limit = limit};
  size_t skip = -(uintptr_t)first % ALIGNMENT;
  if (first && first_bytes > skip) {
    arena->next = (char *)first + skip;
    arena->left = first_bytes - skip;
  }
}

static bool grow(td_arena *arena, size_t bytes) {
  size_t allowed = arena->limit - arena->taken;
  if (bytes > allowed) return false;
  /* Doubling keeps the blocks few, and its bound keeps what is taken close to what is used. */
  size_t spare = TD_MIN(TD_MAX(arena->taken, (size_t)SMALLEST_BLOCK), (size_t)LARGEST_SPARE);
  size_t wanted = TD_MAX(bytes, spare);
  size_t size = TD_MIN(wanted, allowed);
  if (arena->may_take && !arena->may_take(arena->owner, size)) return false;
  struct td_arena_block *block = malloc(sizeof *block + size);
  arena->starved = !block;
  if (!block) return false;
  block->previous = arena->blocks;
  arena->blocks = block;
  arena->next = block->data;
  arena->left = size;
  arena->taken += size;
  return true;
}

void *td_arena_alloc(td_arena *arena, size_t count, size_t item_bytes) {
  size_t bytes;
  if (__builtin_mul_overflow(count, item_bytes, &bytes) || bytes > SIZE_MAX / 2) return NULL;
  bytes = td_align_up(bytes ? bytes : 1, ALIGNMENT);
  if (bytes > arena->left && !grow(arena, bytes)) return NULL;
  void *memory = arena->next;
  arena->next += bytes;
  arena->left -= bytes;
  return memset(memory, 0, bytes);
}

void td_arena_free(td_arena *arena) {
  while (arena->blocks) {
    struct td_arena_block *block = arena->blocks;
    arena->blocks = block->previous;
    free(block);
  }
  *arena = (td_arena){.limit = arena->limit};
}
