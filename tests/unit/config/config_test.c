#include "proto/config/config.h"

#include "kernels/base/text.h"
#include "tests/harness/check.h"

static td_arena arena;
static td_error err;

static td_status parse(const char *text, size_t length, const td_config **out_root) {
  return td_config_parse("etc/a.yaml", text, length, &arena, out_root, &err);
}

static const td_config *tree(const char *text) {
  const td_config *root;
  assert_ok(parse(text, strlen(text), &root));
  return root;
}

static void print(const td_config *node, td_text *out) {
  if (node->key) td_text_printf(out, "%s@%zu=", node->key, node->line);
  td_text_printf(out, "%s", node->kind == TD_CONFIG_SCALAR ? node->text : node->kind ? "(" : "~");
  size_t count = 0;
  for (const td_config *child = node->first; child; child = child->next, count++) {
    assert_ptr_equal(child->parent, node);
    print(child, out);
    if (child->next) td_text_printf(out, " ");
  }
  assert_int_equal(count, node->count);
  if (node->kind > TD_CONFIG_SCALAR) td_text_printf(out, ")");
}

static void assert_reads_as(const char *text, size_t length, const char *want) {
  const td_config *root;
  td_text got = {0};
  assert_ok(parse(text, length, &root));
  print(root, &got);
  assert_string_equal(got.data, want);
  td_text_free(&got);
}

static void assert_refused(const char *text, size_t length, const char *cause) {
  const td_config *root;
  assert_int_equal(parse(text, length, &root), TD_INVALID_ARGUMENT);
  assert_mentions(err.text, cause);
}

#define BYTES(literal) literal, sizeof(literal) - 1

static void files_as_editors_save_them(void **state) {
  (void)state;
  const char *want = "(a@1=\xc3\xa9 b@2=(1))";
  assert_reads_as(BYTES("a: \xc3\xa9\nb:\n- 1\n"), want);
  assert_reads_as(BYTES("\xef\xbb\xbf"
                        "a: \xc3\xa9\r\nb:\r\n- 1"),
                  want);
  assert_reads_as(BYTES("a:\t'\xc3\xa9' \t\rb: [\"1\"]\r\r---\r"), want);
  assert_reads_as(BYTES("\xff\xfe"
                        "a\0:\0 \0\xe9\0\r\0\n\0b\0:\0 \0[\0"
                        "1\0]\0"),
                  want);
  assert_reads_as(BYTES("\xfe\xff\0a\0:\0 \0\xe9\0\n\0b\0:\0 \0[\0"
                        "1\0]"),
                  want);
  assert_reads_as(BYTES("{\"a\": \"\\u00e9\",\n\t\"b\": [1]}"), want);
}

static void aliases_and_merges(void **state) {
  (void)state;
  assert_reads_as(BYTES("a: &x {p: 1, q: 2}\nb: &y {q: 3, r: null, s: 'null'}\n"
                        "c: {<<: [*x, *y], p: 4}\nd: *x"),
                  "(a@1=(p@1=1 q@1=2) b@2=(q@2=3 r@2=~ s@2=null) "
                  "c@3=(p@3=4 q@1=2 r@2=~ s@2=null) d@4=(p@1=1 q@1=2))");
}

static void broken_files_name_the_cause(void **state) {
  (void)state;
  static const char *const cases[][2] = {
      {"", "etc/a.yaml:1: the file has no settings"},
      {"# only\n---\n", "no settings"},
      {"- a", "expected a map of KEY: VALUE, and found a list"},
      {"a:\n  - b: 1\n    b: 2", "etc/a.yaml:3: a[0].b: this key is given twice, first on line 2"},
      {"a:\r\n\tb: 1", ":2: this line is indented with a tab"},
      {"a: 1\r\nb: caf\xe9\r\n", ":2: this is not UTF-8"},
      {"```yaml\na: 1\n```", ":1: remove the ``` lines"},
      {"# x\na:\xc2\xa0x\nb: 1", ":2: this line has a no-break space"},
      {"a: 1\nb:\xc2\xa0x\n\nc: 1", ":2: this line has a no-break space"},
      {"a:\xc2\xa0x", "has a no-break space"},
      {"a: 1\n---\nb: 2", ":3: a second document"},
      {"a: [1,\nb: 2", "that began on line 1"},
      {"a: x: y", "put quotes around"},
      {"a: *x", "a: no anchor 'x'"},
      {"a: &x [*x]", "a[0]: no anchor 'x'"},
      {"a: {<<: 1}", "a.<<: expected a map"},
      {"{<<: {}, <<: {}}", "<< is given twice"},
      {"[a]: 1", "a key must be plain text"},
      {"a: \"x\\0y\"", "NUL"},
      {"a: !env HOME", "the tag '!env'"},
      {"%TAG ! x\n---\na: 1", "%TAG"},
      {"{\"\\e[2J\": 1, \"\\e[2J\": 2}", "'\\x1b[2J': this key"},
  };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++)
    assert_refused(cases[i][0], strlen(cases[i][0]), cases[i][1]);
  assert_refused(BYTES("a\0:\0 \0"
                       "1\0"),
                 "save the file as UTF-8");
}

static void assert_text_refused(td_text *text, const char *cause) {
  assert_refused(text->data, text->length, cause);
  td_text_free(text);
  *text = (td_text){0};
}

static void limits(void **state) {
  (void)state;
  td_text text = {0};
  td_text_printf(&text, "a0: &a0 x\n");
  for (int i = 0; i < 25; i++)
    td_text_printf(&text, "a%d: &a%d [*a%d, *a%d]\n", i + 1, i + 1, i, i);
  assert_text_refused(&text, "more than 100000 values");
  td_text_printf(&text, "a0: &a0 x\n");
  for (int i = 0; i < 40; i++) td_text_printf(&text, "a%d: &a%d [*a%d]\n", i + 1, i + 1, i);
  assert_text_refused(&text, "nested more than 32");
  td_text_printf(&text, "a: &a %0900000d\nb: [*a, *a, *a, *a]", 0);
  assert_text_refused(&text, "more than 4 MiB of text");
  for (int i = 0; i < TD_CONFIG_MAX_FILE_BYTES; i++) td_text_append(&text, "[", 1);
  assert_text_refused(&text, "nested more than 32");
  for (int i = 0; i <= TD_CONFIG_MAX_ANCHORS; i++) td_text_printf(&text, "k%d: &a 1\n", i);
  assert_text_refused(&text, "anchors");
  td_text_printf(&text, "a: %0*d", TD_CONFIG_MAX_FILE_BYTES, 0);
  assert_text_refused(&text, "longer than 1 MiB");
}

static void unknown_keys(void **state) {
  (void)state;
  static const char *const keys[] = {"rate", "weight", "memory", NULL},
                           *const cases[][2] = {
                               {"rate: 1\nwieght: 2",
                                "etc/a.yaml:2: wieght: unknown key; did you mean 'weight'?"},
                               {"Rate: 1", "did you mean 'rate'?"},
                               {"zzz: 1", "expected rate, weight or memory"},
                               {"{rate:1}", "a colon needs a space"},
                               {"\xc2\xa0\xc2\xa0rate: 1", "no-break space"},
                           };
  for (size_t i = 0; i < TD_COUNTOF(cases); i++) {
    assert_int_equal(td_config_keys(tree(cases[i][0]), keys, &err), TD_INVALID_ARGUMENT);
    assert_mentions(err.text, cases[i][1]);
  }
}

static void values(void **state) {
  (void)state;
  const td_config *root =
      tree("{size: 2 GB, time: 1h30m, flag: Yes, n: '1.5', file: k.pem, root: /k}");
  size_t bytes = 0;
  int64_t ns = 0;
  bool flag = false;
  double number = 0;
  const char *path = "";
  assert_ok(td_config_size(td_config_get(root, "size"), &bytes, &err));
  assert_ok(td_config_size(td_config_get(root, "absent"), &bytes, &err));
  assert_ok(td_config_duration(td_config_get(root, "time"), false, &ns, &err));
  assert_ok(td_config_bool(td_config_get(root, "flag"), &flag, &err));
  assert_ok(td_config_number(td_config_get(root, "n"), &number, &err));
  assert_true(bytes == 2000000000 && ns == INT64_C(5400000000000) && flag && number == 1.5);
  assert_ok(td_config_path(td_config_get(root, "file"), &arena, &path, &err));
  assert_string_equal(path, "etc/k.pem");
  assert_ok(td_config_path(td_config_get(root, "root"), &arena, &path, &err));
  assert_string_equal(path, "/k");
  for (const td_config *bad = tree("{a: '0,5', b: nan, c: 0x10, d: [1], e: , f: ''}")->first; bad;
       bad = bad->next)
    assert_int_equal(td_config_number(bad, &number, &err), TD_INVALID_ARGUMENT);
}

int main(void) {
  const struct CMUnitTest tests[] = {
      cmocka_unit_test(files_as_editors_save_them),
      cmocka_unit_test(aliases_and_merges),
      cmocka_unit_test(broken_files_name_the_cause),
      cmocka_unit_test(limits),
      cmocka_unit_test(unknown_keys),
      cmocka_unit_test(values),
  };
  td_arena_init(&arena, NULL, 0, SIZE_MAX);
  int failed = cmocka_run_group_tests(tests, NULL, NULL);
  td_arena_free(&arena);
  return failed;
}
