/* The cases of the routine ops, and of those that read no tensor. Extents sit beside the edges of
 * vectors, panels, blocks and passes. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tests/conform/conform.h"

/* An input is a shape such as 7x33, in the case's dtype. Before it may come "DTYPE:", "DTYPE<N:"
 * for indices into an axis of N, or "p:" for weights that a backend may take in panels. "s" has
 * rank 0, "w" is a weak scalar, "w<N" a weak index, and "-" is left out. An op that reads no
 * tensor has integers for inputs, and is asked for the case's dtype. */
static const struct {
  const char *ops, *name, *inputs, *attrs;
  enum { SMALL, LARGE } size; /* A large one runs in few dtypes. */
} forms[] = {
    {"matmul", "one", "1x1 1x1", "", SMALL},
    {"matmul", "tails", "7x33 33x65", "", SMALL},
    {"matmul", "vector-matrix", "67 67x130 130", "activation=relu", SMALL},
    {"matmul", "matrix-vector", "2x19x67 67 1", "", SMALL},
    {"matmul", "long-rows-vector", "23x259 259", "", SMALL},
    {"matmul", "vectors", "259 259", "", SMALL},
    {"matmul", "epilogue", "2x13x48 48x35 35 2x13x35", "activation=gelu_erf", SMALL},
    {"matmul", "residual-alone", "13x17 17x16 - 13x1", "activation=silu", SMALL},
    {"matmul", "bias", "16x64 64x32 32", "activation=gelu", SMALL},
    {"matmul", "batches", "2x3x5x17 2x3x17x9", "", SMALL},
    {"matmul", "broadcast", "3x1x5x8 4x8x6 6", "", SMALL},
    {"matmul", "shared-a", "5x8 3x8x6", "", SMALL},
    {"matmul", "over-nothing", "2x3x0 0x5 5", "activation=relu", SMALL},
    {"matmul", "nothing-but-bias", "2x3x0 0x5 5 3x1", "", SMALL},
    {"matmul", "empty", "0x4 4x5", "", SMALL},
    {"matmul", "mixed", "i8:9x20 20x7 u8:7", "", SMALL},
    {"matmul", "tf32", "24x40 40x24 24", "tf32=1", SMALL},
    {"matmul", "panels", "2x9x37 p:37x83 83 2x9x83", "activation=relu", SMALL},
    {"matmul", "panels-row", "1x200 p:200x17", "", SMALL},
    {"matmul", "panels-wide-row", "1x50 p:50x403 403 1x403", "activation=silu", SMALL},
    {"matmul", "blocks", "131x150 150x140 140", "activation=gelu_erf", LARGE},
    {"matmul", "panels-deep", "40x1100 p:1100x70 70 40x70", "activation=gelu", LARGE},
    {"matmul", "deep", "3x9001 9001x5", "", LARGE},
    {"matmul", "shared-rows", "2x1x390 2x390x347 347 2x1x347", "activation=silu", LARGE},
    {"matmul", "packed-ahead", "385x450 450x35 35", "activation=relu", LARGE},
    {"matmul", "tall", "2050x9 9x3", "", LARGE},
    {"conv", "line", "2x3x17 5x3x3 5", "padding=1", SMALL},
    {"conv", "image", "2x3x9x11 7x3x3x3 7", "padding=1 activation=relu", SMALL},
    {"conv", "pointwise", "2x5x6x16 24x1x1x16 24 2x5x6x24", "channels_last=1 activation=relu",
     SMALL},
    {"conv", "strided", "1x4x12x13 8x4x1x1", "stride=2", SMALL},
    {"conv", "uneven", "1x2x10x9 3x2x2x3 - 3x1x1",
     "stride=2,1 dilation=1,3 padding=0,2,1,3 activation=silu", SMALL},
    {"conv", "volume", "1x2x4x5x6 3x2x2x3x2 3", "padding=1,0,1 stride=1,2,2 activation=gelu",
     SMALL},
    {"conv", "groups", "2x6x7x5 9x2x3x2 9", "groups=3", SMALL},
    {"conv", "depthwise", "1x19x8x8 19x1x3x3 19 1x19x4x4",
     "groups=19 padding=1 stride=2 activation=gelu_erf", SMALL},
    {"conv", "planes", "2x3x19x21 3x1x3x2 3 3x1x1",
     "groups=3 padding=1 dilation=1,2 activation=silu", SMALL},
    {"conv", "planes-line", "1x2x601 2x1x4 2 1x2x601", "groups=2 padding=3,0 activation=relu",
     SMALL},
    {"conv", "multiplier", "1x3x9 6x1x4", "groups=3", SMALL},
    {"conv", "patches", "1x3x16x16 10x3x8x8 10", "stride=8", SMALL},
    {"conv", "all-padding", "1x2x2x2 3x2x2x2 3", "padding=4", SMALL},
    {"conv", "no-channels", "2x0x4x4 3x0x3x3 3", "", SMALL},
    {"conv", "tf32", "1x8x6x6 8x8x3x3", "tf32=1", SMALL},
    {"conv", "panels", "2x5x7x7 p:21x5x3x3 21 2x21x7x7", "padding=1 activation=relu", SMALL},
    {"conv", "panels-last", "1x6x6x16 p:70x1x1x16", "channels_last=1", SMALL},
    {"conv", "wide", "1x70x10x10 p:66x70x3x3 66", "padding=1", LARGE},
    {"conv", "squares", "2x9x11x48 p:80x3x3x48 80 2x9x11x80",
     "padding=1 channels_last=1 activation=relu", LARGE},
    {"conv", "squares-deep", "1x144x8x10 p:32x144x3x3", "padding=0,3,2,0 activation=silu", LARGE},
    {"conv", "stem", "1x3x45x47 16x3x7x7", "stride=2 padding=3", LARGE},
    {"max_pool", "line", "2x3x17", "window=3", SMALL},
    {"max_pool", "image", "2x19x9x11", "window=3 stride=2 padding=1", SMALL},
    {"max_pool", "ceil", "1x7x8x5", "window=3,2 stride=2 ceil_mode=1 channels_last=1", SMALL},
    {"max_pool", "volume", "1x2x4x5x6", "window=2 stride=1 dilation=1,2,3", SMALL},
    {"max_pool", "all-padding", "1x2x2x2", "window=2 padding=3", SMALL},
    {"max_pool", "vast-window", "1x3x5", "window=2000000000 padding=1000000000", SMALL},
    {"max_pool", "wide", "1x300x23x21", "window=3 stride=2", LARGE},
    {"avg_pool", "line", "2x3x17", "window=3", SMALL},
    {"avg_pool", "image", "2x19x9x11", "window=3 stride=2 padding=1", SMALL},
    {"avg_pool", "counted", "1x7x8x5",
     "window=3 stride=2 padding=1,0,0,1 ceil_mode=1 count_padding=1 channels_last=1", SMALL},
    {"avg_pool", "volume", "1x2x4x5x6", "window=2 stride=1 dilation=1,2,3", SMALL},
    {"avg_pool", "all-padding", "1x2x2x2", "window=2 padding=3", SMALL},
    {"avg_pool", "vast-window", "1x3x5", "window=2000000000 padding=1000000000 count_padding=1",
     SMALL},
    {"avg_pool", "global", "2x70x14x14", "window=14", LARGE},
    {"softmax log_softmax", "one", "5x1", "", SMALL},
    {"softmax log_softmax", "short", "37x3", "", SMALL},
    {"softmax log_softmax", "odd", "5x781", "", SMALL},
    {"softmax log_softmax", "middle", "3x33x5", "axis=1", SMALL},
    {"softmax log_softmax", "empty", "3x0", "", SMALL},
    {"softmax log_softmax", "long", "2x17001", "", LARGE},
    {"layer_norm", "bare", "7x13", "", SMALL},
    {"layer_norm", "one", "4x1 1 1", "", SMALL},
    {"layer_norm", "whole", "2x5x384 384 384 2x5x384", "eps=1e-12", SMALL},
    {"layer_norm", "bias-alone", "3x65 - 65 65", "", SMALL},
    {"layer_norm", "long", "2x17001 17001 17001", "", LARGE},
    {"rms_norm", "bare", "7x13", "eps=0.5", SMALL},
    {"rms_norm", "whole", "2x5x130 130 5x130", "", SMALL},
    {"rms_norm", "residual-alone", "3x65 - 3x1", "", SMALL},
    {"rms_norm", "long", "2x17001 17001", "", LARGE},
    {"attention", "plain", "5x7 9x7 9x3", "", SMALL},
    {"attention", "heads", "2x3x17x32 2x3x19x32 2x3x19x32 2x1x1x19", "", SMALL},
    {"attention", "causal", "2x33x16 2x33x16 2x33x16", "causal=1 scale=0.5", SMALL},
    {"attention", "causal-few-keys", "9x8 4x8 4x8", "causal=1", SMALL},
    {"attention", "shared-heads", "2x6x5x8 1x2x11x8 2x2x11x24 bool:5x11", "", SMALL},
    {"attention", "hidden", "2x12x4 2x2x4 2x2x4 bool:2x12x1", "", SMALL},
    {"attention", "hidden-is-nan", "12x4 2x4 2x4 bool:12x2", "hidden_is_nan=1 causal=1", SMALL},
    {"attention", "one-query", "1x2x1x64 1x2x131x64 1x2x131x64 bool:131", "", SMALL},
    {"attention", "no-keys", "3x4 0x4 0x5", "", SMALL},
    {"attention", "no-depth", "3x0 4x0 4x5", "", SMALL},
    {"attention", "blocks", "2x70x64 2x140x64 2x140x64 70x140", "causal=1", LARGE},
    {"attention", "wide", "5x300 9x300 9x270", "", LARGE},
    {"attention", "many-keys", "3x8 5000x8 5000x8", "", LARGE},
    {"take", "rows", "50x33 i64<50:4x7", "axis=0", SMALL},
    {"take", "columns", "5x9x3 i32<9:11", "axis=-2", SMALL},
    {"take", "flat", "6x7 u8<42:3x5", "", SMALL},
    {"take", "number", "4x5 w<5", "axis=1", SMALL},
    {"take", "nothing", "4x5 i64<4:0", "axis=0", SMALL},
    {"take", "many", "1000x40 i64<1000:2001", "axis=0", LARGE},
    {"take_along_axis", "lines", "7x19 i64<19:7x23", "", SMALL},
    {"take_along_axis", "broadcast", "1x6x5 i16<6:3x4x1", "axis=1", SMALL},
    {"scatter", "rows", "9x33 i64<9:14 14x33", "axis=0", SMALL},
    {"scatter", "flat-add", "6x7 u64<42:5x20 20", "combine=add", SMALL},
    {"scatter", "number", "4x5 i8<5:2 w", "axis=1 combine=maximum", SMALL},
    {"scatter", "nothing", "4x5 i64<4:0 5", "axis=0", SMALL},
    {"scatter", "passes", "500 i64<500:66001 66001", "combine=add", LARGE},
    {"scatter", "many", "300x40 i64<300:2001 2001x40", "axis=0 combine=add", LARGE},
    {"scatter_along_axis", "lines", "7x9 i64<9:7x13 7x13", "", SMALL},
    {"scatter_along_axis", "mul", "3x6x5 i32<6:3x4x1 3x4x5", "axis=1 combine=mul", SMALL},
    {"scatter_along_axis", "repeated", "1x6 i64<6:5x4 5x1", "combine=minimum", SMALL},
    {"nonzero", "vector", "131", "", SMALL},
    {"nonzero", "volume", "3x1x70x2", "", SMALL},
    {"nonzero", "nothing", "3x0", "", SMALL},
    {"nonzero", "long", "bool:701x767", "", LARGE},
    {"compress", "vector", "331 bool:331", "", SMALL},
    {"compress", "rows", "7x19x12 bool:7x19", "", SMALL},
    {"compress", "whole", "3x5 bool:s", "", SMALL},
    {"compress", "empty-rows", "70x0 bool:70", "", SMALL},
    {"compress", "nothing", "0x3 bool:0", "", SMALL},
    {"compress", "long", "140001 bool:140001", "", LARGE},
    {"compress", "wide", "5x300001 bool:5", "", LARGE},
    {"unique_values", "one", "s", "", SMALL},
    {"unique_values", "matrix", "7x45", "", SMALL},
    {"unique_values", "nothing", "2x0", "", SMALL},
    {"unique_values", "long", "20011", "", LARGE},
    {"concat", "alone", "3x5", "", SMALL},
    {"concat", "rows", "3x17 0x17 5x17 1x17", "", SMALL},
    {"concat", "columns", "2x5x3 2x5x1 u8:2x5x33", "axis=-1", SMALL},
    {"concat", "long", "300x129 300x131", "axis=1", LARGE},
    {"pad", "zeros", "3x17", "before=1,2 after=0,5", SMALL},
    {"pad", "number", "2x3x4 w", "before=0,1,0 after=1,0,2", SMALL},
    {"pad", "tensor", "5x4 s", "before=2,0 after=1,1", SMALL},
    {"pad", "nothing", "0x3 w", "before=2,1", SMALL},
    {"pad", "edge", "3x1x5", "before=1,2,7 after=4,0,1 mode=edge", SMALL},
    {"pad", "reflect", "3x1x5", "before=1,2,11 after=7,0,1 mode=reflect", SMALL},
    {"pad", "wrap", "3x5", "before=4,11 after=7,1 mode=wrap", SMALL},
    {"pad", "image", "3x130x131", "before=0,3,3 after=0,3,3 mode=reflect", LARGE},
    {"pad", "far", "37", "before=60001 after=50001 mode=reflect", LARGE},
    {"cumulative_sum cumulative_prod", "vector", "67", "", SMALL},
    {"cumulative_sum cumulative_prod", "middle", "3x17x5", "axis=1 include_initial=1", SMALL},
    {"cumulative_sum cumulative_prod", "columns", "9x261", "axis=0", SMALL},
    {"cumulative_sum cumulative_prod", "nothing", "3x0", "axis=1 include_initial=1", SMALL},
    {"cumulative_sum cumulative_prod", "narrow", "4x30", "axis=1 dtype=i16", SMALL},
    {"cumulative_sum", "long", "270001", "include_initial=1", LARGE},
    {"cumulative_sum", "wide", "259x1031", "axis=0", LARGE},
    {"var std", "all", "37x5x11", "", SMALL},
    {"var std", "rows", "29x384", "axis=1 correction=1", SMALL},
    {"var std", "columns", "67x136", "axis=0 keepdims=1", SMALL},
    {"var std", "both-ends", "23x7x53", "axis=0,2 correction=0.5", SMALL},
    {"var std", "one", "5x1", "axis=1", SMALL},
    {"var std", "too-few", "5x2", "axis=1 correction=2", SMALL},
    {"var std", "nothing", "0x3", "axis=0 correction=-1", SMALL},
    {"var std", "long", "2x70001", "axis=1", LARGE},
    {"searchsorted", "left", "67 5x13", "", SMALL},
    {"searchsorted", "right", "64 300", "side=right", SMALL},
    {"searchsorted", "few", "300 5", "side=right", SMALL},
    {"searchsorted", "number", "1 w", "side=right", SMALL},
    {"searchsorted", "mixed", "u8:9 33", "", SMALL},
    {"searchsorted", "nothing", "0 3", "", SMALL},
    {"searchsorted", "long", "5001 20011", "", LARGE},
    {"arange", "up", "3 7", "count=4099", SMALL},
    {"arange", "down", "100 -16777217", "count=13", SMALL},
    {"random_uniform random_normal", "one", "0 0", "shape=1", SMALL},
    {"random_uniform random_normal", "many", "81985529216486895 4294967298", "shape=3,1367", SMALL},
    {"random_uniform random_normal", "chunks", "5 1", "shape=70001", LARGE},
    {"random_integers", "coin", "1 2 0 1", "shape=4099 endpoint=1", SMALL},
    {"random_integers", "small", "81985529216486895 4294967298 3 120", "shape=7,13", SMALL},
    {"sort argsort", "short", "37x5", "", SMALL},
    {"sort argsort", "middle", "2x131x3", "axis=1 descending=1", SMALL},
    {"sort argsort", "long", "2x20011", "", LARGE},
    {"sort argsort", "segments", "1x66001", "descending=1", LARGE},
    {"topk argtopk", "one", "9x33", "k=1", SMALL},
    {"topk argtopk", "smallest", "70x3", "k=7 axis=0 largest=0", SMALL},
    {"topk argtopk", "all", "3x17", "k=17", SMALL},
    {"topk argtopk", "none", "3x17", "k=0", SMALL},
    {"topk argtopk", "long", "2x33011", "k=50", LARGE},
};

static bool lists(const char *words, const char *word) {
  size_t length = strlen(word);
  for (const char *at = words; (at = strstr(at, word)); at++)
    if ((at == words || at[-1] == ' ') && (!at[length] || at[length] == ' ')) return true;
  return false;
}

static void read_input(char *word, size_t input, conform_case *test) {
  td_type *type = &test->types[input];
  char *prefix = strsep(&word, ":"), *limit = strchr(prefix, '<');
  if (limit) {
    test->index_limit = strtol(limit + 1, NULL, 10);
    type->dtype = TD_I64;
    *limit = '\0';
  }
  td_error err;
  if (test->op->form == TD_FORM_CREATION) {
    test->numbers[input] = td_scalar_int(strtoll(prefix, NULL, 10));
    test->layouts[input] = LAYOUT_WEAK;
    return;
  }
  if (!strcmp(prefix, "-"))
    test->layouts[input] = LAYOUT_ABSENT;
  else if (!strcmp(prefix, "w"))
    test->layouts[input] = LAYOUT_WEAK;
  else if (!strcmp(prefix, "p"))
    test->layouts[input] = LAYOUT_PANELS;
  else if (word)
    TD_ASSERT(td_dtype_parse(prefix, &type->dtype, &err) == TD_OK);
  else if (strcmp(prefix, "s") != 0)
    word = prefix;
  while (word && *word != 's')
    type->shape.extents[type->shape.rank++] = strtol(strsep(&word, "x"), NULL, 10);
}

static td_attr read_attr(char *word, td_scalar *items) {
  td_attr attr = {.name = strsep(&word, "=")};
  TD_ASSERT(word);
  if (*word > '9') return (td_attr){attr.name, TD_VALUE_STRING, .string = word};
  if (strpbrk(word, ".e"))
    return (td_attr){attr.name, .scalar = td_scalar_float(strtod(word, NULL))};
  while (word) items[attr.list_count++] = td_scalar_int(strtol(strsep(&word, ","), NULL, 10));
  attr.form = attr.list_count > 1 ? TD_VALUE_LIST : TD_VALUE_SCALAR;
  attr.scalar = items[0];
  attr.list = items;
  return attr;
}

/* Gives each input that has no layout of its own the next one, from first on. 0 keeps all dense. */
static void emit(conform_case test, const char *form, data_kind data, size_t first,
                 conform_visitor *visit, void *context) {
  static const char *const kinds[] = {"special", "rounded", "whole", "fault"};
  for (size_t i = 0; first && i < test.input_count; i++)
    if (test.layouts[i] == LAYOUT_DENSE) test.layouts[i] = (layout)((first + i) % LAYOUT_WEAK);
  test.data = data;
  snprintf(test.name, sizeof test.name, "routine/%s/%s/%s-%s-%zu", test.op->name,
           td_dtype_name(test.dtype), form, kinds[data], first);
  visit(&test, context);
}

static void form_cases(conform_case test, size_t form, conform_visitor *visit, void *context) {
  char inputs[128], attr_text[128], *rest = inputs;
  snprintf(inputs, sizeof inputs, "%s", forms[form].inputs);
  for (test.input_count = 0; rest; test.input_count++) {
    test.types[test.input_count].dtype = test.dtype;
    read_input(strsep(&rest, " "), test.input_count, &test);
  }
  td_attr attrs[TD_MAX_OP_ATTRS + 1] = {0};
  td_scalar items[TD_MAX_OP_ATTRS][TD_MAX_RANK];
  snprintf(rest = attr_text, sizeof attr_text, "%s", forms[form].attrs);
  size_t count = 0;
  for (; rest && *rest; count++) attrs[count] = read_attr(strsep(&rest, " "), items[count]);
  bool creates = test.op->form == TD_FORM_CREATION;
  if (creates)
    attrs[count] = (td_attr){"dtype", TD_VALUE_STRING, .string = td_dtype_name(test.dtype)};
  test.attrs = attrs;

  const char *name = forms[form].name;
  size_t turn = 1 + (form + test.dtype) % (LAYOUT_WEAK - 1);
  if (forms[form].size == LARGE) {
    if (test.dtype == TD_F32 || test.dtype == TD_F16 + form % 2 ||
        (test.dtype == TD_C64 + form % 2 && test.op->id != TD_OP_matmul))
      emit(test, name, DATA_ROUNDED, 0, visit, context);
  } else if (creates) {
    td_dtype result;
    if (td_op_describe(test.op, test.dtype, &result, &(td_contracts){0}))
      emit(test, name, DATA_PLAIN, 0, visit, context);
  } else if (test.dtype == TD_F32) {
    emit(test, name, DATA_PLAIN, 0, visit, context);
    emit(test, name, DATA_SPECIAL, 0, visit, context);
    for (size_t first = 1; first < LAYOUT_WEAK; first += 2)
      emit(test, name, DATA_ROUNDED, first + form % 2, visit, context);
    if (test.index_limit) emit(test, name, DATA_FAULT, 0, visit, context);
  } else if (td_is_floating(test.dtype)) {
    emit(test, name, DATA_ROUNDED, 0, visit, context);
    emit(test, name, DATA_SPECIAL, turn, visit, context);
  } else if ((form + test.dtype) % 3 == 0) {
    emit(test, name, DATA_SPECIAL, turn, visit, context);
  }
}

void conform_each_routine_case(const conform_case *base, conform_visitor *visit, void *context) {
  bool found = false;
  for (size_t form = 0; form < TD_COUNTOF(forms); form++) {
    if (!lists(forms[form].ops, base->op->name)) continue;
    found = true;
    form_cases(*base, form, visit, context);
  }
  TD_ASSERT(found);
}
