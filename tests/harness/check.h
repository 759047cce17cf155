/* cmocka, with the headers that it needs first, and checks of a td_status. */
#ifndef TD_HARNESS_CHECK_H
#define TD_HARNESS_CHECK_H

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

#include <cmocka.h>

#include "kernels/base/status.h"

/* The call reports to a td_error named err. cmocka's failure does not return, and the abort tells
 * static analysis so. */
#define assert_ok(call)                           \
  do {                                            \
    if ((call) != TD_OK) {                        \
      fail_msg("%s failed: %s", #call, err.text); \
      abort();                                    \
    }                                             \
  } while (0)

static inline void assert_mentions(const char *text, const char *part) {
  if (!strstr(text, part)) fail_msg("\"%s\" does not mention \"%s\"", text, part);
}

#endif
