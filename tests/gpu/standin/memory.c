/* Device memory, pinned memory and copies.
 *
 * A device address is no host address: it holds a number that is never used again, and an offset.
 * Memory exists from when its stream reaches the allocation until it reaches the free. So the host
 * cannot touch it, and an access that is out of bounds, too early or too late is always caught. */
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

#include "tests/gpu/standin/internal.h"

enum { OFFSET_BITS = 36, BUCKETS = 1024, VECTOR_BYTES = 16, PAGE_BYTES = 4096 };
#define FIRST_NUMBER ((uint64_t)1 << (62 - OFFSET_BITS))

typedef struct region {
  struct region *next;
  uint64_t number;
  int device;
  size_t bytes;
  char *data;
} region;

struct CUmemPoolHandle_st {
  int device;
};

static region *on_device[BUCKETS]; /* Only running work touches these. */
static region *pinned;
static pthread_mutex_t pinned_lock = PTHREAD_MUTEX_INITIALIZER;

static region **find(const void *address) {
  uint64_t number = (uintptr_t)address >> OFFSET_BITS;
  region **link = &on_device[number % BUCKETS];
  while (*link && (*link)->number != number) link = &(*link)->next;
  STANDIN_REQUIRE(*link, "%p is not device memory now: it is freed, not yet allocated or wild",
                  address);
  return link;
}

void *standin_resolve(const void *address, size_t bytes, int device) {
  const region *found = *find(address);
  size_t offset = (uintptr_t)address & (((uint64_t)1 << OFFSET_BITS) - 1);
  STANDIN_REQUIRE(found->device == device, "GPU %d touched the memory of GPU %d", device,
                  found->device);
  STANDIN_REQUIRE(offset + bytes <= found->bytes, "%zu bytes at offset %zu overrun a block of %zu",
                  bytes, offset, found->bytes);
  return found->data + offset;
}

static region *new_region(size_t bytes) {
  region *made = standin_new(sizeof *made);
  STANDIN_REQUIRE(bytes && posix_memalign((void **)&made->data, PAGE_BYTES, bytes) == 0,
                  "cannot allocate %zu bytes", bytes);
  made->bytes = bytes;
  memset(made->data, 0xa5, bytes);
  return made;
}

static void delete_region(region **link) {
  region *found = *link;
  *link = found->next;
  free(found->data);
  free(found);
}

typedef struct {
  standin_work work;
  void *to;
  const void *from;
  size_t bytes;
  int value; /* A byte to fill with, or a cudaMemcpyKind. */
} memory_work;

static void enqueue(cudaStream_t stream, memory_work work) {
  standin_require_running(stream);
  standin_enqueue(stream, memcpy(standin_new(sizeof work), &work, sizeof work));
}

static void run_alloc(standin_work *work, bool healthy) {
  (void)healthy;
  const memory_work *alloc = (memory_work *)work;
  region *made = new_region(alloc->bytes);
  made->number = (uintptr_t)alloc->to >> OFFSET_BITS;
  made->device = work->device;
  /* Padding takes turns at what does most harm if it shows: a zero divisor, NaN, a huge number. */
  static const int padding[] = {0x00, 0xff, 0x7f};
  size_t last = TD_MIN(made->bytes, (size_t)VECTOR_BYTES);
  memset(made->data + made->bytes - last, padding[made->number % TD_COUNTOF(padding)], last);
  made->next = on_device[made->number % BUCKETS];
  on_device[made->number % BUCKETS] = made;
}

static void run_free(standin_work *work, bool healthy) {
  (void)healthy;
  void *address = ((memory_work *)work)->to;
  region **link = find(address);
  STANDIN_REQUIRE(standin_resolve(address, 0, work->device) == (*link)->data, "a bad free");
  standin.device_bytes[work->device] -= (long)(*link)->bytes;
  delete_region(link);
}

cudaError_t cudaMemPoolCreate(cudaMemPool_t *memPool, const struct cudaMemPoolProps *poolProps) {
  STANDIN_ENTER();
  STANDIN_REQUIRE(poolProps->allocType == cudaMemAllocationTypePinned &&
                      poolProps->location.type == cudaMemLocationTypeDevice,
                  "a pool's properties are wrong");
  *memPool = standin_new(sizeof **memPool);
  (*memPool)->device = poolProps->location.id;
  standin.objects++;
  return cudaSuccess;
}

cudaError_t cudaMemPoolSetAttribute(cudaMemPool_t memPool, enum cudaMemPoolAttr attr, void *value) {
  STANDIN_REQUIRE(memPool && attr == cudaMemPoolAttrReleaseThreshold && value, "a bad attribute");
  return standin_enter();
}

cudaError_t cudaMemPoolTrimTo(cudaMemPool_t memPool, size_t minBytesToKeep) {
  STANDIN_REQUIRE(memPool && minBytesToKeep == 0, "a bad trim");
  standin.trims++;
  return standin_health();
}

cudaError_t cudaMemPoolDestroy(cudaMemPool_t memPool) {
  free(memPool);
  standin.objects--;
  return standin_health();
}

cudaError_t cudaMallocFromPoolAsync(void **ptr, size_t size, cudaMemPool_t memPool,
                                    cudaStream_t stream) {
  static _Atomic uint64_t next_number = FIRST_NUMBER;
  STANDIN_ENTER();
  STANDIN_REQUIRE(memPool->device == standin_device(), "a pool was used from another GPU's thread");
  atomic_long *used = &standin.device_bytes[memPool->device];
  if ((size_t)atomic_fetch_add(used, (long)size) + size > standin.memory) {
    *used -= (long)size;
    return cudaErrorMemoryAllocation;
  }
  *ptr = (void *)(next_number++ << OFFSET_BITS);
  enqueue(stream, (memory_work){{.run = run_alloc}, .to = *ptr, .bytes = size});
  return cudaSuccess;
}

cudaError_t cudaFreeAsync(void *devPtr, cudaStream_t hStream) {
  enqueue(hStream, (memory_work){{.run = run_free}, .to = devPtr});
  return standin_health();
}

cudaError_t cudaHostAlloc(void **pHost, size_t size, unsigned int flags) {
  (void)flags;
  STANDIN_ENTER();
  region *made = new_region(size);
  pthread_mutex_lock(&pinned_lock);
  made->next = pinned;
  pinned = made;
  pthread_mutex_unlock(&pinned_lock);
  standin.pinned_bytes += (long)size;
  standin.pinnings++;
  *pHost = made->data;
  return cudaSuccess;
}

/* The lock is held. */
static region **find_pinned(const char *data, size_t bytes) {
  region **link = &pinned;
  while (*link && (data < (*link)->data || data + bytes > (*link)->data + (*link)->bytes))
    link = &(*link)->next;
  STANDIN_REQUIRE(*link, "%zu bytes at %p are not pinned", bytes, (const void *)data);
  return link;
}

cudaError_t cudaFreeHost(void *ptr) {
  pthread_mutex_lock(&pinned_lock);
  region **link = find_pinned(ptr, 1);
  standin.pinned_bytes -= (long)(*link)->bytes;
  delete_region(link);
  pthread_mutex_unlock(&pinned_lock);
  return standin_health();
}

/* CUDA would take pageable memory too, but would then block and copy twice. */
static void run_copy(standin_work *work, bool healthy) {
  if (!healthy) return;
  const memory_work *copy = (memory_work *)work;
  standin.copies++;
  if (copy->value == cudaMemcpyDeviceToDevice) {
    memcpy(standin_resolve(copy->to, copy->bytes, work->device),
           standin_resolve(copy->from, copy->bytes, work->device), copy->bytes);
    return;
  }
  bool up = copy->value == cudaMemcpyHostToDevice;
  void *device = standin_resolve(up ? copy->to : copy->from, copy->bytes, work->device);
  pthread_mutex_lock(&pinned_lock);
  find_pinned(up ? copy->from : copy->to, copy->bytes);
  memcpy(up ? device : copy->to, up ? copy->from : device, copy->bytes);
  pthread_mutex_unlock(&pinned_lock);
}

cudaError_t cudaMemcpyAsync(void *dst, const void *src, size_t count, enum cudaMemcpyKind kind,
                            cudaStream_t stream) {
  STANDIN_ENTER();
  STANDIN_REQUIRE(kind >= cudaMemcpyHostToDevice && kind <= cudaMemcpyDeviceToDevice, "a bad copy");
  enqueue(stream, (memory_work){{.run = run_copy}, dst, src, count, kind});
  return cudaSuccess;
}

static void run_fill(standin_work *work, bool healthy) {
  const memory_work *fill = (memory_work *)work;
  if (healthy)
    memset(standin_resolve(fill->to, fill->bytes, work->device), fill->value, fill->bytes);
}

cudaError_t cudaMemsetAsync(void *devPtr, int value, size_t count, cudaStream_t stream) {
  STANDIN_ENTER();
  enqueue(stream, (memory_work){{.run = run_fill}, devPtr, NULL, count, value});
  return cudaSuccess;
}
