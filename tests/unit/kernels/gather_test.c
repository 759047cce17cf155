#include <stdlib.h>
#include <string.h>

#include "kernels/cpu/loops.h"
#include "tests/harness/check.h"

enum { MOST_ROWS = 35, MOST_COLUMNS = 67, GUARD = 64 }; /* Over two of the largest squares. */

/* The operand has no byte to spare, so that a sanitizer sees any read outside it. */
static bool gathers(const td_loops *loops, size_t rows, size_t columns, size_t size,
                    size_t row_step, int64_t column_step) {
  td_block block = {rows, columns, (int64_t)(row_step * size), column_step * (int64_t)size};
  size_t across = (columns - 1) * (size_t)llabs(block.column_stride);
  size_t bytes = across + ((rows - 1) * row_step + 1) * size, filled = rows * columns * size;
  char *x = malloc(bytes), *out = malloc(filled + GUARD);
  TD_ASSERT(x && out);
  for (size_t i = 0; i < bytes; i++) x[i] = (char)(i % 251);
  memset(out, -1, filled + GUARD);
  const char *first = column_step < 0 ? x + across : x;
  loops->gather(out, first, &block, size);
  bool right = true;
  for (size_t at = 0; at < rows * columns; at++) {
    const char *from = first + (int64_t)(at / columns) * block.row_stride +
                       (int64_t)(at % columns) * block.column_stride;
    right &= memcmp(out + at * size, from, size) == 0;
  }
  for (size_t i = 0; i < GUARD; i++) right &= out[filled + i] == (char)-1;
  free(x);
  free(out);
  return right;
}

static void blocks_of_every_shape_are_whole(void **state) {
  (void)state;
  static const char *const levels[] = {TD_LEVELS};
  for (size_t level = 0; level < TD_COUNTOF(levels); level++) {
    td_loops loops;
    td_error err;
    assert_int_equal(td_loops_select(levels[level], &loops, &err), TD_OK);
    for (size_t size = 1; size <= 16; size *= 2)
      for (size_t rows = 1; rows <= MOST_ROWS; rows++)
        for (size_t columns = 1; columns <= MOST_COLUMNS; columns++)
          if (!gathers(&loops, rows, columns, size, 1, (int64_t)rows) ||
              !gathers(&loops, rows, columns, size, 1, -(int64_t)rows - 1) ||
              !gathers(&loops, rows, columns, size, 2, 3))
            fail_msg("%s: [%zu,%zu] of %zu bytes", levels[level], rows, columns, size);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {cmocka_unit_test(blocks_of_every_shape_are_whole)};
  return cmocka_run_group_tests(tests, NULL, NULL);
}
