/* Attributes and small helpers that every layer uses. */
#ifndef TD_BASE_MACROS_H
#define TD_BASE_MACROS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define TD_MUST_USE __attribute__((warn_unused_result))
#define TD_PRINTF(format_index, first_arg) __attribute__((format(printf, format_index, first_arg)))
#define TD_COUNTOF(array) (sizeof(array) / sizeof((array)[0]))
#define TD_CONTAINER_OF(pointer, type, member) ((type *)((char *)(pointer)-offsetof(type, member)))

/* Both evaluate an argument twice. */
#define TD_MIN(a, b) ((a) < (b) ? (a) : (b))
#define TD_MAX(a, b) ((a) > (b) ? (a) : (b))

#define TD_KIB ((size_t)1 << 10)
#define TD_MIB ((size_t)1 << 20)
#define TD_GIB ((size_t)1 << 30)

/* For broken invariants only, in every build. Bad input and exhausted memory return a status. */
#define TD_ASSERT(condition) \
  (__builtin_expect(!!(condition), 1) ? (void)0 : td_assert_failed(#condition, __FILE__, __LINE__))

__attribute__((noreturn)) void td_assert_failed(const char *condition, const char *file, int line);

/* count is not negative and unit is positive. */
static inline int64_t td_ceil_div(int64_t count, int64_t unit) {
  return count / unit + (count % unit != 0);
}

/* alignment is a power of two. */
static inline size_t td_align_up(size_t bytes, size_t alignment) {
  return (bytes + alignment - 1) & ~(alignment - 1);
}

/* Sticks at SIZE_MAX, which is over every limit, so that a total of sizes needs one check. */
static inline size_t td_add_saturating(size_t a, size_t b) {
  return a > SIZE_MAX - b ? SIZE_MAX : a + b;
}

#endif
