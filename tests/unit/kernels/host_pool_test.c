#include "kernels/backend/host_pool.h"

#include "tests/harness/check.h"

static void buffers_are_aligned_and_whole(void **state) {
  (void)state;
  td_host_pool *pool;
  td_error err;
  assert_ok(td_host_pool_create(8 * TD_MIB, &pool, &err));
  for (size_t bytes = 0; bytes < 10 * TD_MIB; bytes += bytes / 11 + 1) {
    td_buffer *buffer;
    assert_ok(td_host_pool_alloc(pool, bytes, &buffer, &err));
    assert_int_equal((uintptr_t)buffer->data % TD_BUFFER_ALIGNMENT, 0);
    assert_int_equal(buffer->bytes, bytes);
    memset(buffer->data, 1, bytes);
    td_buffer_release(buffer);
    assert_in_range(td_host_pool_idle_bytes(pool), 0, 8 * TD_MIB);
  }
  td_buffer *buffer;
  assert_int_equal(td_host_pool_alloc(pool, SIZE_MAX, &buffer, &err), TD_RESOURCE_EXHAUSTED);
  td_host_pool_destroy(pool);
}

static void add_refund(void *owner, size_t bytes) { *(size_t *)owner += bytes; }

static void the_last_release_refunds_and_recycles(void **state) {
  (void)state;
  td_host_pool *pool;
  td_buffer *buffer;
  td_error err;
  size_t refunded = 0;
  assert_ok(td_host_pool_create(8 * TD_MIB, &pool, &err));
  assert_ok(td_host_pool_alloc(pool, TD_MIB, &buffer, &err));
  void *data = buffer->data;
  buffer->refund = add_refund;
  buffer->owner = &refunded;
  td_buffer_release(td_buffer_retain(buffer));
  assert_int_equal(refunded, 0);
  td_buffer_release(buffer);
  assert_int_equal(refunded, TD_MIB);
  assert_int_equal(td_host_pool_idle_bytes(pool), TD_MIB);

  assert_ok(td_host_pool_alloc(pool, TD_MIB - 100, &buffer, &err));
  assert_ptr_equal(buffer->data, data);
  td_buffer_release(buffer);
  assert_int_equal(refunded, TD_MIB); /* The first owner is forgotten. */
  td_host_pool_trim(pool, 0);
  assert_int_equal(td_host_pool_idle_bytes(pool), 0);
  td_host_pool_destroy(pool);
}

/* Only mappings become idle, so the idle bytes count them. */
static void many_buffers_take_a_bounded_number_of_mappings(void **state) {
  (void)state;
  static td_buffer *buffers[TD_POOL_MAPPINGS_FOR_SMALL + 100];
  const size_t bytes = 64 * TD_KIB;
  td_host_pool *pool;
  td_error err;
  assert_ok(td_host_pool_create(TD_GIB, &pool, &err));
  for (int round = 0; round < 2; round++) {
    for (size_t i = 0; i < TD_COUNTOF(buffers); i++) {
      assert_ok(td_host_pool_alloc(pool, bytes, &buffers[i], &err));
      assert_int_equal((uintptr_t)buffers[i]->data % TD_BUFFER_ALIGNMENT, 0);
    }
    memset(buffers[TD_COUNTOF(buffers) - 1]->data, 1, bytes);
    td_buffer *huge;
    assert_ok(td_host_pool_alloc(pool, 2 * TD_MIB, &huge, &err));
    td_buffer_release(huge);
    for (size_t i = 0; i < TD_COUNTOF(buffers); i++) td_buffer_release(buffers[i]);
    assert_int_equal(td_host_pool_idle_bytes(pool),
                     TD_POOL_MAPPINGS_FOR_SMALL * bytes + 2 * TD_MIB);
    td_host_pool_trim(pool, 0);
  }
  td_host_pool_destroy(pool);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(buffers_are_aligned_and_whole),
      cmocka_unit_test(the_last_release_refunds_and_recycles),
      cmocka_unit_test(many_buffers_take_a_bounded_number_of_mappings),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
