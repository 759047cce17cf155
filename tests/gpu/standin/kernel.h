/* Between the stand-in and a kernel that the host's C++ compiler built. Includes nothing. */
#ifndef TD_TESTS_GPU_STANDIN_KERNEL_H
#define TD_TESTS_GPU_STANDIN_KERNEL_H

typedef struct {
  struct {
    unsigned x;
  } thread, block;
  void *(*access)(const void *address, unsigned long bytes);
  unsigned long long (*shuffle)(unsigned long long bits, unsigned from_lane);
  void (*barrier)(void);
} standin_host;

/* What a compiled library exports, as standin_export. */
typedef struct {
  const char *name;
  unsigned long argument_bytes[2];
  char *shared, *shared_end;
  void (*run)(const standin_host *host, void **arguments);
} standin_kernel;

#endif
