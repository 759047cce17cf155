/* Test builds of the daemon are the product's own objects, linked with --wrap. So no hook is in
 * the product, and calls that libraries make are left alone. */
#ifndef TD_TESTS_FAULT_WRAP_H
#define TD_TESTS_FAULT_WRAP_H

/* Begins the function that takes name's place, in which __real_NAME is the original. CMake finds
 * the name, so it must be on the macro's first line. */
#define WRAP(type, name, ...)      \
  type __real_##name(__VA_ARGS__); \
  __attribute__((visibility("default"))) type __wrap_##name(__VA_ARGS__)

#endif
