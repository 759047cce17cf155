/* Checks of calls that report through a td_error, which they name err. */
#ifndef TD_TESTS_GPU_TESTING_H
#define TD_TESTS_GPU_TESTING_H

#include "tests/harness/check.h"

enum { EXIT_SKIPPED = 77 };

/* fail_msg() does not return, which only the abort() tells the compiler. */
#define EXPECT(condition, ...) \
  do {                         \
    if (condition) break;      \
    fail_msg(__VA_ARGS__);     \
    abort();                   \
  } while (0)

#define EXPECT_OK(call) \
  do {                  \
    td_error err;       \
    assert_ok(call);    \
  } while (0)

#define EXPECT_FAILURE(call, why, words)                                       \
  do {                                                                         \
    td_error err = {0};                                                        \
    EXPECT((int)(call) == TD_CODE_OF_##why && err.reason == TD_REASON_##why && \
               strstr(err.text, words),                                        \
           "expected " #why " with '%s', and got '%s'", words, err.text);      \
  } while (0)

#endif
