#include "proto/wire/decode.h"
#include "proto/wire/encode.h"
#include "tensord/v1/compute.pb-c.h"
#include "tests/harness/check.h"

#define BYTES(literal) \
  { literal, sizeof literal - 1 }

static const td_wire_rules strict = {.max_small_bytes = 64, .max_items = 5};
static td_arena arena;
static td_error err;

static int open_arena(void **state) {
  (void)state;
  td_arena_init(&arena, NULL, 0, TD_MIB);
  return 0;
}

static int free_arena(void **state) {
  (void)state;
  td_arena_free(&arena);
  return 0;
}

static td_status decode(const td_span *spans, size_t count, const td_wire_rules *rules,
                        Tensord__V1__CallRequest **out_request) {
  ProtobufCMessage *message;
  td_status status = td_wire_decode(&tensord__v1__call_request__descriptor, spans, count, rules,
                                    &arena, &message, &err);
  *out_request = (Tensord__V1__CallRequest *)message;
  return status;
}

static void every_split_reads_the_same(void **state) {
  (void)state;
  /* The input comes before the op, its data before its dtype, and its shape both packed and not. */
  static const char bytes[] =
      "\x12\x1c\x0a\x1a"
      "\x1a\x06ghijkl\x0a\x02u8\x12\x03\xac\x02\x02\x10\x07\x2a\x05\x01\x04\xff\xff\x03"
      "\x0a\x06r\xc3\xa9lu!\x28\x01";
  size_t length = sizeof bytes - 1;
  for (size_t first = 0; first <= length; first++) {
    for (size_t second = first; second <= length; second++) {
      td_span spans[] = {{bytes, first},
                         {bytes + first, second - first},
                         {NULL, 0},
                         {bytes + second, length - second}};
      Tensord__V1__CallRequest *request;
      assert_ok(decode(spans, TD_COUNTOF(spans), &strict, &request));
      assert_string_equal(request->op, "r\xc3\xa9lu!");
      assert_true(request->dry_run && request->n_inputs == 1);
      const Tensord__V1__Tensor *tensor = request->inputs[0]->tensor;
      assert_string_equal(tensor->dtype, "u8");
      assert_true(tensor->n_shape == 3 && tensor->n_int_values == 3 && tensor->data.len == 6);
      static const int64_t shape[] = {300, 2, 7}, values[] = {-1, 2, -32768};
      assert_memory_equal(tensor->shape, shape, sizeof shape);
      assert_memory_equal(tensor->int_values, values, sizeof values);
      char data[7] = "";
      td_wire_copy(&tensor->data, data);
      assert_string_equal(data, "ghijkl");
      td_arena_free(&arena);
    }
  }
}

static void messages_merge_and_the_last_value_wins(void **state) {
  (void)state;
  td_span span = BYTES(
      "\x28\x01\x28\x00"
      /* One tensor in two parts. */
      "\x12\x12\x0a\x09\x0a\x02u8\x10\x02\x1a\x01x\x0a\x05\x10\x03\x1a\x01y"
      /* A tensor, a scalar and a tensor: the first is gone. */
      "\x12\x0c\x0a\x02\x10\x02\x12\x02\x08\x01\x0a\x02\x10\x03");
  Tensord__V1__CallRequest *request;
  assert_ok(decode(&span, 1, &strict, &request));
  assert_false(request->dry_run);
  const Tensord__V1__Tensor *merged = request->inputs[0]->tensor;
  char data;
  td_wire_copy(&merged->data, &data);
  assert_string_equal(merged->dtype, "u8");
  assert_true(merged->n_shape == 2 && merged->shape[1] == 3 && data == 'y');
  const Tensord__V1__Tensor *replaced = request->inputs[1]->tensor;
  assert_true(replaced->n_shape == 1 && replaced->shape[0] == 3);
}

static void bad_messages_are_refused(void **state) {
  (void)state;
  static const struct {
    const char *name;
    td_span span;
    td_reason reason;
    const char *says;
  } cases[] = {
      {"field 0", BYTES("\x00\x00"), TD_REASON_MALFORMED, "invalid tag"},
      {"group", BYTES("\x0b"), TD_REASON_MALFORMED, "invalid tag"},
      {"tag that wraps to 1", BYTES("\x8a\x80\x80\x80\x80\x01\x00"), TD_REASON_MALFORMED, "tag"},
      {"cut varint", BYTES("\x28\x80"), TD_REASON_MALFORMED, "cut off"},
      {"65-bit varint", BYTES("\x28\xff\xff\xff\xff\xff\xff\xff\xff\xff\x02"), TD_REASON_MALFORMED,
       "too long"},
      {"child longer than parent", BYTES("\x12\x02\x0a\x02\x10\x01"), TD_REASON_MALFORMED,
       "of Operand"},
      {"half a double", BYTES("\x12\x08\x0a\x06\x22\x04wxyz"), TD_REASON_MALFORMED,
       "Tensor.values"},
      {"packed but not repeated", BYTES("\x2a\x01\x01"), TD_REASON_MALFORMED, "wire type"},
      {"NUL", BYTES("\x0a\x02x\x00"), TD_REASON_MALFORMED, "NUL"},
      {"lone continuation", BYTES("\x0a\x01\x80"), TD_REASON_MALFORMED, "UTF-8"},
      {"cut character", BYTES("\x0a\x02\xe2\x82"), TD_REASON_MALFORMED, "UTF-8"},
      {"overlong", BYTES("\x0a\x03\xe0\x9f\xbf"), TD_REASON_MALFORMED, "UTF-8"},
      {"surrogate", BYTES("\x0a\x03\xed\xa0\x80"), TD_REASON_MALFORMED, "UTF-8"},
      {"past U+10FFFF", BYTES("\x0a\x04\xf4\x90\x80\x80"), TD_REASON_MALFORMED, "UTF-8"},
      {"key twice", BYTES("\x1a\x03\x0a\x01k\x1a\x03\x0a\x01j\x1a\x03\x0a\x01k"),
       TD_REASON_MALFORMED, "'k' twice"},
      {"unknown field", BYTES("\x12\x02\x78\x01"), TD_REASON_UNKNOWN_FIELD,
       "tensord.v1.Operand has no field 15"},
      {"items", BYTES("\x12\x0a\x0a\x08\x12\x06\1\1\1\1\1\1"), TD_REASON_TOO_LARGE, "5 items"},
      {"small bytes",
       BYTES("\x0a\x3fthis name and its two bytes of tag and length are one too many."),
       TD_REASON_TOO_LARGE, "65 bytes"},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    Tensord__V1__CallRequest *request;
    if (decode(&cases[i].span, 1, &strict, &request) == TD_OK || err.reason != cases[i].reason ||
        !strstr(err.text, cases[i].says))
      fail_msg("%s: %s", cases[i].name, err.text);
  }
}

static void unknown_fields_of_every_type_can_be_skipped(void **state) {
  (void)state;
  td_wire_rules lenient = strict;
  lenient.skip_unknown = true;
  td_span span = BYTES("\x78\x81\x01\x79ghijklmn\x7a\x02\x0a\x7f\x7dghij\x0a\x02ok");
  Tensord__V1__CallRequest *request;
  assert_ok(decode(&span, 1, &lenient, &request));
  assert_string_equal(request->op, "ok");
}

static void the_arena_bounds_what_decoding_takes(void **state) {
  (void)state;
  td_arena_init(&arena, NULL, 0, 256);
  td_span span = BYTES("\x12\x02\x0a\x00\x12\x02\x0a\x00");
  Tensord__V1__CallRequest *request;
  assert_int_equal(decode(&span, 1, &strict, &request), TD_RESOURCE_EXHAUSTED);
  assert_mentions(err.text, "256 bytes");
}

/* Returns how many pieces are borrowed. */
static size_t assert_encodes_as_protobuf_c(const ProtobufCMessage *message, const void *loan) {
  td_wire_encoding encoding;
  assert_ok(td_wire_encode(message, &arena, &encoding, &err));
  uint8_t *flat = td_arena_alloc(&arena, protobuf_c_message_get_packed_size(message), 1);
  assert_int_equal(encoding.bytes, protobuf_c_message_pack(message, flat));
  size_t offset = 0, borrowed = 0;
  for (size_t i = 0; i < encoding.piece_count; i++) {
    const td_wire_piece *piece = &encoding.pieces[i];
    assert_memory_equal(piece->data, flat + offset, piece->bytes);
    assert_int_equal(piece->borrowed, piece->data == loan);
    offset += piece->bytes;
    borrowed += piece->borrowed;
  }
  assert_int_equal(offset, encoding.bytes);
  return borrowed;
}

static void only_large_bytes_fields_are_borrowed(void **state) {
  (void)state;
  static char text[2 * TD_WIRE_BORROW_BYTES];
  memset(text, 'x', sizeof text - 1);
  static const size_t lengths[] = {TD_WIRE_BORROW_BYTES, TD_WIRE_BORROW_BYTES - 1, 0, sizeof text};
  Tensord__V1__Tensor tensors[4], *outputs[4];
  Tensord__V1__Operand operands[4], *inputs[4];
  for (size_t i = 0; i < 4; i++) {
    tensord__v1__tensor__init(outputs[i] = &tensors[i]);
    tensors[i].data = (ProtobufCBinaryData){lengths[i], (uint8_t *)text};
    tensord__v1__operand__init(inputs[i] = &operands[i]);
    operands[i].value_case = TENSORD__V1__OPERAND__VALUE_TENSOR;
    operands[i].tensor = &tensors[i];
  }

  Tensord__V1__CallRequest request = TENSORD__V1__CALL_REQUEST__INIT;
  assert_int_equal(assert_encodes_as_protobuf_c(&request.base, text), 0);
  request.op = "add";
  assert_int_equal(assert_encodes_as_protobuf_c(&request.base, text), 0);
  request.inputs = inputs;
  request.n_inputs = 4;
  assert_int_equal(assert_encodes_as_protobuf_c(&request.base, text), 2);

  Tensord__V1__CallReply reply = TENSORD__V1__CALL_REPLY__INIT;
  reply.outputs = outputs;
  reply.n_outputs = 4;
  reply.plan = text + 1;
  assert_int_equal(assert_encodes_as_protobuf_c(&reply.base, text), 2);

  td_wire_encoding encoding;
  tensors[0].data.len = 2 * TD_GIB;
  assert_int_equal(td_wire_encode(&reply.base, &arena, &encoding, &err), TD_RESOURCE_EXHAUSTED);
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, open_arena, free_arena)

int main(void) {
  const struct CMUnitTest tests[] = {
      TEST(every_split_reads_the_same),
      TEST(messages_merge_and_the_last_value_wins),
      TEST(bad_messages_are_refused),
      TEST(unknown_fields_of_every_type_can_be_skipped),
      TEST(the_arena_bounds_what_decoding_takes),
      TEST(only_large_bytes_fields_are_borrowed),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
