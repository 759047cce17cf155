/* Runs a grid one block at a time, with a fiber for each thread. A warp runs as far as it can
 * before the next one starts, and the order turns round from block to block, so that code which
 * leaves out a barrier reads what is not there yet. Built without sanitizers, which cannot follow
 * fibers. */
#include <string.h>
#include <sys/mman.h>
#include <ucontext.h>

#include "tests/gpu/standin/internal.h"

enum { WARP = 32, MAX_THREADS = 1024, STACK_BYTES = 256 << 10, GUARD_BYTES = 64 << 10 };

typedef enum { AT_SHUFFLE, AT_BARRIER, FINISHED } thread_state;

/* For __builtin_setjmp(), which unlike swapcontext() makes no system call. */
typedef void *jump_buffer[5];

/* Other fibers run inside these functions, so callers must assume nothing about them. */
#if __has_attribute(noipa)
#define OPAQUE __attribute__((noipa))
#else
#define OPAQUE __attribute__((noinline))
#endif

typedef struct {
  jump_buffer place;
  char *stack;
  thread_state state;
  unsigned long long offered, received;
  unsigned from_lane;
} fiber;

/* Only one piece of work runs at a time. */
static struct {
  const standin_kernel *kernel;
  void **arguments;
  int device;
  standin_host host;
  jump_buffer scheduler;
  fiber fibers[MAX_THREADS];
  bool backwards;
} grid;

OPAQUE __attribute__((noreturn)) static void jump(jump_buffer to) { __builtin_longjmp(to, 1); }

OPAQUE static void stop_at(thread_state state) {
  fiber *self = &grid.fibers[grid.host.thread.x];
  self->state = state;
  if (!__builtin_setjmp(self->place)) jump(grid.scheduler);
}

static void run_fiber(void) {
  for (;;) {
    grid.kernel->run(&grid.host, grid.arguments);
    stop_at(FINISHED);
  }
}

OPAQUE __attribute__((noreturn)) static void start(fiber *thread) {
  static ucontext_t context;
  thread->stack =
      mmap(NULL, STACK_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  STANDIN_REQUIRE(
      thread->stack != MAP_FAILED && mprotect(thread->stack, GUARD_BYTES, PROT_NONE) == 0,
      "no room for a fiber's stack");
  getcontext(&context);
  context.uc_stack = (stack_t){.ss_sp = thread->stack, .ss_size = STACK_BYTES};
  makecontext(&context, run_fiber, 0);
  setcontext(&context);
  standin_abort("cannot start a fiber");
}

OPAQUE static void resume(unsigned number) {
  grid.host.thread.x = number;
  if (__builtin_setjmp(grid.scheduler)) return;
  fiber *thread = &grid.fibers[number];
  if (thread->stack) jump(thread->place);
  start(thread);
}

static void *access_memory(const void *address, unsigned long bytes) {
  STANDIN_REQUIRE((uintptr_t)address % bytes == 0, "%lu bytes at %p are misaligned", bytes,
                  address);
  return standin_resolve(address, bytes, grid.device);
}

static unsigned long long shuffle(unsigned long long bits, unsigned from_lane) {
  fiber *self = &grid.fibers[grid.host.thread.x];
  self->offered = bits;
  self->from_lane = from_lane;
  stop_at(AT_SHUFFLE);
  return self->received;
}

static void barrier(void) { stop_at(AT_BARRIER); }

static unsigned in_turn(unsigned i, unsigned count) { return grid.backwards ? count - 1 - i : i; }

/* Runs until every lane is at a barrier or has finished, and says which. */
static thread_state run_warp(unsigned first) {
  fiber *lanes = &grid.fibers[first];
  for (;;) {
    for (unsigned i = 0; i < WARP; i++) resume(first + in_turn(i, WARP));
    for (int i = 0; i < WARP; i++)
      STANDIN_REQUIRE(lanes[i].state == lanes[0].state,
                      "only part of a warp reached a shuffle or barrier");
    if (lanes[0].state != AT_SHUFFLE) return lanes[0].state;
    for (int i = 0; i < WARP; i++) lanes[i].received = lanes[lanes[i].from_lane].offered;
  }
}

static void run_block(unsigned threads) {
  memset(grid.kernel->shared, 0xa5, (size_t)(grid.kernel->shared_end - grid.kernel->shared));
  unsigned warps = threads / WARP, finished;
  do {
    finished = 0;
    for (unsigned i = 0; i < warps; i++) finished += run_warp(in_turn(i, warps) * WARP) == FINISHED;
    STANDIN_REQUIRE(finished == 0 || finished == warps, "only part of a block reached a barrier");
  } while (!finished);
}

void standin_run_grid(const standin_kernel *kernel, void **arguments, unsigned blocks,
                      unsigned threads, int device) {
  STANDIN_REQUIRE(threads && threads <= MAX_THREADS && threads % WARP == 0, "a bad block size");
  STANDIN_REQUIRE(kernel->shared_end - kernel->shared <= 48 << 10, "too much shared memory");
  grid.kernel = kernel;
  grid.arguments = arguments;
  grid.device = device;
  grid.host = (standin_host){.access = access_memory, .shuffle = shuffle, .barrier = barrier};
  bool last_first = grid.backwards;
  for (unsigned i = 0; i < blocks; i++) {
    grid.host.block.x = last_first ? blocks - 1 - i : i;
    grid.backwards = !grid.backwards;
    run_block(threads);
  }
}
