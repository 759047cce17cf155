/* A counted reference to memory on the host or on a device. Any thread may retain and release. */
#ifndef TD_BACKEND_BUFFER_H
#define TD_BACKEND_BUFFER_H

#include <stdatomic.h>

#include "kernels/base/macros.h"

/* The data of every buffer that a backend or a host pool allocates is aligned to this. */
enum { TD_BUFFER_ALIGNMENT = 64 };

typedef enum {
  TD_MEMORY_HOST,   /* Ordinary memory. */
  TD_MEMORY_PINNED, /* Host memory that a GPU can copy to and from by itself. */
  TD_MEMORY_DEVICE, /* On a GPU. The host must not touch data. */
} td_memory;

typedef struct td_buffer td_buffer;

/* A new buffer may hold another client's data. Every byte is written before anyone may read it. */
struct td_buffer {
  void *data;
  size_t bytes;
  td_memory memory;
  atomic_int references;
  void (*destroy)(td_buffer *buffer); /* The allocator's. */
  /* Whoever was charged for the buffer may set these, to be told once the memory is free. */
  void (*refund)(void *owner, size_t bytes);
  void *owner;
  /* The store's: how many handles and names of whoever is charged lead here, and those of others.
   */
  int residencies;
  struct td_entry *loans;
};

static inline td_buffer *td_buffer_retain(td_buffer *buffer) {
  atomic_fetch_add_explicit(&buffer->references, 1, memory_order_relaxed);
  return buffer;
}

/* Takes NULL too. */
static inline void td_buffer_release(td_buffer *buffer) {
  if (!buffer || atomic_fetch_sub_explicit(&buffer->references, 1, memory_order_acq_rel) != 1)
    return;
  void (*refund)(void *, size_t) = buffer->refund;
  void *owner = buffer->owner;
  size_t bytes = buffer->bytes;
  buffer->destroy(buffer);
  if (refund) refund(owner, bytes);
}

#endif
