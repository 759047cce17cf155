#include "client/cli/fuzz/features.h"
#include "client/cli/fuzz/literals.h"
#include "tests/unit/client/cases.h"

/* The rows below write JSON's quotes as '. */
static td_status parse(const char *text, td_case *c, td_error *err) {
  char json[1024];
  size_t length = 0;
  for (; text[length]; length++) json[length] = text[length] == '\'' ? '"' : text[length];
  return td_case_parse(json, length, c, err);
}

#define CASE(inputs, nodes) "{'inputs': [" inputs "], 'nodes': [" nodes "], 'outputs': [0]}"
#define TENSOR(dtype, shape, values) \
  "{'dtype': '" dtype "', 'shape': [" shape "], 'values': [" values "]}"
#define WITH(keys) "{'inputs': [], 'nodes': [], 'outputs': [], " keys "}"

static void assert_same_number(td_scalar a, td_scalar b) {
  assert_int_equal(a.kind, b.kind);
  assert_int_equal(a.u, b.u);
}

static void assert_same_data(const td_program *a, const td_program *b) {
  assert_int_equal(a->require, b->require);
  for (size_t i = 0; i < a->input_count; i++) {
    const td_operand *x = &a->inputs[i].operand, *y = &b->inputs[i].operand;
    assert_int_equal(x->weak, y->weak);
    if (x->weak)
      assert_same_number(x->scalar, y->scalar);
    else
      assert_memory_equal(x->constant, y->constant, td_type_bytes(&x->type));
  }
  for (size_t i = 0; i < a->node_count; i++) {
    for (size_t k = 0; k < a->nodes[i].attr_count; k++) {
      const td_attr *x = &a->nodes[i].attrs[k], *y = &b->nodes[i].attrs[k];
      assert_int_equal(x->form, y->form);
      if (x->form == TD_VALUE_SCALAR) assert_same_number(x->scalar, y->scalar);
    }
  }
}

static void a_case_reads_back_to_the_bit(void **state) {
  (void)state;
  td_drawer *drawer = new_drawer((td_draw_options){6, 200, .invalid_percent = 30});
  for (uint64_t i = 0; i < 1500; i++) {
    td_case c = drawn(drawer, UINT64_MAX, i), read;
    c.device = "cuda:0";
    c.note = "a \"note\"\n\\ \xc3\xa9";
    char *text = json_of(&c);
    td_error err;
    assert_ok(td_case_parse(text, strlen(text), &read, &err));
    char *again = json_of(&read);
    assert_string_equal(text, again);
    assert_string_equal(read.note, c.note);
    assert_int_equal(read.seed, UINT64_MAX);
    assert_int_equal(read.error.code, c.error.code);
    assert_same_data(&c.program, &read.program);
    free(text);
    free(again);
    td_case_free(&c);
    td_case_free(&read);
  }
  td_drawer_destroy(drawer);
}

static void every_half_reads_back(void **state) {
  (void)state;
  for (td_dtype dtype = TD_F16; dtype <= TD_BF16; dtype++) {
    for (uint32_t bits = 0; bits <= UINT16_MAX; bits++) {
      json_t *json = json_loads(td_spell_element(dtype, &bits).text, JSON_DECODE_ANY, NULL);
      td_element element;
      td_error err;
      assert_ok(td_read_element(json, dtype, &element, &err));
      assert_memory_equal(element.bytes, &bits, 2);
      json_decref(json);
    }
  }
}

static void a_wrong_case_gets_a_message_with_its_key(void **state) {
  (void)state;
  static const char *const rows[][2] = {
      {"", "the file is empty"},
      {"[]", "the case: must be an object, got a list"},
      {"{\n'inputs': [,", "line 2"},
      {"{'inputs': []}", "nodes: is missing"},
      {WITH("'nodes': []"), "duplicate object key"},
      {WITH("'sede': 1"), "unknown key 'sede'; the nearest is 'seed'"},
      {WITH("'Seed': 1"), "unknown key 'Seed'"},
      {WITH("'version': 2, 'new': 1"), "version: must be the integer 1 for this tensorctl, got 2"},
      {WITH("'seed': -1"), "seed: must be a whole number from 0, got -1"},
      {WITH("'note': 3"), "note: must be a string, got 3"},
      {WITH("'require': ['exakt']"), "require[0]: unknown contract 'exakt'"},
      {WITH("'error': {'code': 'OK', 'reason': '', 'flaw': ''}"), "error: code: 'OK'"},
      {WITH("'error': {'code': 'NOT_FOUND', 'reason': 'X', 'flaw': ''}"), "error: reason: 'X'"},
      {CASE("1, null", ""), "inputs[1]: must be a number"},
      {CASE("'18446744073709551616'", ""), "inputs[0]: must be a number"},
      {CASE(TENSOR("f33", "", "1"), ""), "inputs[0]: dtype: "},
      {CASE(TENSOR("f32", "2.0", "1, 2"), ""), "shape[0]: must be an integer, got 2.0"},
      {CASE(TENSOR("f32", "-1", ""), ""), "negative extent"},
      {CASE(TENSOR("f32", "1000000, 1000000", "1"), ""), "values: has 1 items, and shape"},
      {CASE(TENSOR("u8", "2", "1, 256"), ""), "values[1]: 256 is out of range for u8"},
      {CASE(TENSOR("i8", "", "'nan'"), ""), "values[0]: nan is not a whole number"},
      {CASE("", "{'op': 'abs', 'inputs': [-1]}"), "nodes[0]: inputs[0]: must be the number of"},
      {CASE("", "{'inputs': []}"), "nodes[0]: op: is missing"},
      {CASE("", "{'op': 'sum', 'inputs': [], 'attrs': {'axis': [[]]}}"), "attrs: 'axis'[0]: must"},
  };
  for (size_t i = 0; i < TD_COUNTOF(rows); i++) {
    td_case c;
    td_error err = {0};
    if (parse(rows[i][0], &c, &err) != TD_INVALID_ARGUMENT) fail_msg("%s was read", rows[i][0]);
    assert_mentions(err.text, rows[i][1]);
    td_case_free(&c);
  }
}

static void files_from_windows_are_read_or_explained(void **state) {
  (void)state;
  td_case c;
  td_error err;
  assert_ok(parse("\xef\xbb\xbf" WITH("\r\n'seed': 5\r\n"), &c, &err));
  assert_int_equal(c.seed, 5);
  td_case_free(&c);
  assert_int_equal(td_case_parse("{\0}\0", 4, &c, &err), TD_INVALID_ARGUMENT);
  assert_mentions(err.text, "UTF-16 with no byte order mark");
  assert_int_equal(td_case_parse("\xff\xfe{\0}", 5, &c, &err), TD_INVALID_ARGUMENT);
  assert_mentions(err.text, "half a character");
  assert_int_equal(td_case_parse("\xff\xfe", 2, &c, &err), TD_INVALID_ARGUMENT);
  assert_mentions(err.text, "empty");
  assert_int_equal(td_case_load("/", &c, &err), TD_INVALID_ARGUMENT);
  assert_string_equal(err.text, "/: cannot read it: Is a directory");
}

#define HAS(id) (1u << TD_FEATURE_##id)
#define PAIR TENSOR("f32", "2", "1, 2")
#define SQUARE TENSOR("f32", "2, 2", "1, 2, 3, 4")
#define NODE(op, inputs, attrs) "{'op': '" op "', 'inputs': [" inputs "], 'attrs': {" attrs "}}"

/* The counts of features are the evidence that each is drawn, so they must not flatter. */
static void features_are_found_only_where_they_are(void **state) {
  (void)state;
  static const struct {
    const char *text;
    uint32_t features;
  } rows[] = {
      {CASE(PAIR "," PAIR, NODE("add", "0, 1", "")), 0},
      {CASE(PAIR, NODE("add", "0, 0", "")), HAS(SHARED_VALUE)},
      {CASE(PAIR ", 1", NODE("add", "0, 1", "")), HAS(WEAK_SCALAR)},
      {CASE(PAIR "," SQUARE, NODE("add", "0, 1", "")), HAS(BROADCAST)},
      {CASE(PAIR "," TENSOR("i8", "2, 1", "1, 2"), NODE("add", "0, 1", "")),
       HAS(BROADCAST) | HAS(BROADCAST_BOTH) | HAS(UNIT_AXIS) | HAS(MIXED_DTYPES)},
      {CASE(TENSOR("i8", "", "-128") ", 1", NODE("scalar_add", "0, 1", "")),
       HAS(SCALAR_WITH_SCALAR) | HAS(WEAK_SCALAR) | HAS(INTEGER_EXTREME)},
      {CASE(PAIR, NODE("slice", "0", "'step': -1")), HAS(REVERSED)},
      {CASE(TENSOR("u8", "3", "0, 127, 128"), NODE("slice", "0", "'step': 2")), HAS(STRIDED)},
      {CASE(SQUARE, NODE("permute_dims", "0", "")), HAS(TRANSPOSED)},
      {CASE(SQUARE ", 0", NODE("sum", "0, 1", "")), HAS(AXES_INPUT)},
      {CASE(TENSOR("f16", "0, 64", ""), ""), HAS(EMPTY_AXIS)},
      {CASE(TENSOR("f16", "2", "'-nan', 6e-8"), ""), HAS(NOT_A_NUMBER) | HAS(SUBNORMAL)},
      {CASE(TENSOR("f64", "2", "'-inf', -0.0"), ""), HAS(INFINITE) | HAS(NEGATIVE_ZERO)},
      {CASE(PAIR ", 1", NODE("broadcast_to", "1", "'shape': 15")), HAS(VECTOR_EDGE)},
      {CASE(PAIR ", 1", NODE("broadcast_to", "1", "'shape': 1025")), HAS(TILE_EDGE)},
      {CASE(PAIR ", 1", NODE("broadcast_to", "1", "'shape': 1026")), 0},
      {CASE(PAIR ", 1", NODE("broadcast_to", "1", "'shape': 65536")), HAS(CHUNK_EDGE)},
  };
  for (size_t i = 0; i < TD_COUNTOF(rows); i++) {
    td_case c;
    td_graph graph;
    td_error err;
    assert_ok(parse(rows[i].text, &c, &err));
    assert_ok(td_program_validate(&c.program, &c.arena, &graph, &err));
    uint32_t found = td_features_of(&graph);
    if (found != rows[i].features) fail_msg("%s has features %#x", rows[i].text, found);
    td_case_free(&c);
  }
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(a_case_reads_back_to_the_bit),
      cmocka_unit_test(every_half_reads_back),
      cmocka_unit_test(a_wrong_case_gets_a_message_with_its_key),
      cmocka_unit_test(files_from_windows_are_read_or_explained),
      cmocka_unit_test(features_are_found_only_where_they_are),
  };
  return cmocka_run_group_tests(tests, NULL, NULL);
}
