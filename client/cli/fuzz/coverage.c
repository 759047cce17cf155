#include "client/cli/fuzz/coverage.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/fuzz/features.h"
#include "client/cli/fuzz/flaws.h"

enum { PAGE_WIDTH = 100 };

struct td_coverage {
  const td_drawer *drawer;
  uint64_t features[TD_FEATURE_COUNT], flaws[TD_FLAW_COUNT];
  size_t op_count;
  uint64_t nodes[][TD_DTYPE_COUNT]; /* By the drawer's op, and by the dtype of an input. */
};

td_coverage *td_coverage_create(const td_drawer *drawer) {
  size_t count = 0;
  while (td_drawer_op(drawer, count)) count++;
  td_coverage *coverage = calloc(1, sizeof *coverage + count * sizeof *coverage->nodes);
  if (!coverage) return NULL;
  coverage->drawer = drawer;
  coverage->op_count = count;
  return coverage;
}

void td_coverage_destroy(td_coverage *coverage) { free(coverage); }

static void count_node(td_coverage *coverage, const td_graph *graph, size_t index) {
  const td_node *node = &graph->program->nodes[index];
  const td_op *op = graph->nodes[index].op;
  size_t place = 0;
  while (place < coverage->op_count && td_drawer_op(coverage->drawer, place) != op) place++;
  if (place < coverage->op_count && op->form == TD_FORM_CREATION)
    coverage->nodes[place][graph->nodes[index].signature.result.dtype]++;
  uint32_t counted = 0;
  for (size_t i = 0; place < coverage->op_count && i < node->input_count; i++) {
    const td_operand *input = &graph->values[node->inputs[i]];
    if (input->weak || td_op_input(op, i)->fixes_shape || counted >> input->type.dtype & 1)
      continue;
    counted |= 1u << input->type.dtype;
    coverage->nodes[place][input->type.dtype]++;
  }
}

void td_coverage_add(td_coverage *coverage, const td_case *c) {
  if (c->error.code != TD_OK) {
    for (int flaw = 0; flaw < TD_FLAW_COUNT; flaw++)
      coverage->flaws[flaw] += !strcmp(c->error.flaw, td_flaw_name(flaw));
    return;
  }
  char first[16384];
  td_arena arena;
  td_arena_init(&arena, first, sizeof first, SIZE_MAX);
  td_graph graph;
  td_error err;
  if (td_program_validate(&c->program, &arena, &graph, &err) == TD_OK) {
    for (size_t i = 0; i < c->program.node_count; i++) count_node(coverage, &graph, i);
    uint32_t features = td_features_of(&graph);
    for (int i = 0; i < TD_FEATURE_COUNT; i++) coverage->features[i] += features >> i & 1;
  }
  td_arena_free(&arena);
}

static bool is_skipped(const td_drawer *drawer, const td_op *op) {
  for (td_dtype dtype = 0; dtype < TD_DTYPE_COUNT; dtype++)
    if (td_drawer_takes(drawer, op, dtype)) return false;
  return true;
}

/* The pairs of op and dtype that can be drawn, and that were at least this often. */
static int count_pairs(const td_coverage *coverage, uint64_t least) {
  int count = 0;
  for (size_t i = 0; i < coverage->op_count; i++)
    for (td_dtype dtype = 0; dtype < TD_DTYPE_COUNT; dtype++)
      count += coverage->nodes[i][dtype] >= least &&
               td_drawer_takes(coverage->drawer, td_drawer_op(coverage->drawer, i), dtype);
  return count;
}

static void print_count(FILE *out, uint64_t count) {
  const char *unit = " kMGTPE";
  for (; count >= 10000; unit++) count /= 1000;
  if (*unit == ' ')
    fprintf(out, " %5" PRIu64, count);
  else
    fprintf(out, " %4" PRIu64 "%c", count, *unit);
}

static void print_ops(const td_coverage *coverage, FILE *out) {
  fputs("Nodes by op and dtype of an input ('-': the op does not take it)\n", out);
  fprintf(out, "  %-18s", "");
  for (td_dtype dtype = 0; dtype < TD_DTYPE_COUNT; dtype++)
    fprintf(out, " %5s", td_dtype_name(dtype));
  for (size_t i = 0; i < coverage->op_count; i++) {
    const td_op *op = td_drawer_op(coverage->drawer, i);
    if (is_skipped(coverage->drawer, op)) continue;
    fprintf(out, "\n  %-18s", op->name);
    for (td_dtype dtype = 0; dtype < TD_DTYPE_COUNT; dtype++) {
      if (td_drawer_takes(coverage->drawer, op, dtype))
        print_count(out, coverage->nodes[i][dtype]);
      else
        fprintf(out, " %5s", "-");
    }
  }
  fputc('\n', out);
}

static const char *feature_name(int feature) { return td_feature_name((td_feature)feature); }

static void print_columns(FILE *out, const char *title, const char *(*name)(int),
                          const uint64_t *counts, int count) {
  int columns = PAGE_WIDTH / 33, rows = (int)td_ceil_div(count, columns);
  fprintf(out, "\n%s\n", title);
  for (int row = 0; row < rows; row++) {
    for (int i = row; i < count; i += rows) {
      fprintf(out, "%s%-24s", i == row ? "  " : "   ", name(i));
      print_count(out, counts[i]);
    }
    fputc('\n', out);
  }
}

void td_coverage_print(const td_coverage *coverage, FILE *out) {
  print_ops(coverage, out);
  print_columns(out, "Valid programs by what they hold", feature_name, coverage->features,
                TD_FEATURE_COUNT);
  print_columns(out, "Invalid programs by flaw", td_flaw_name, coverage->flaws, TD_FLAW_COUNT);
  fprintf(out, "\nCovered %d of %d pairs of op and dtype.\n", count_pairs(coverage, 1),
          count_pairs(coverage, 0));
  for (size_t i = 0; i < coverage->op_count; i++) {
    const td_op *op = td_drawer_op(coverage->drawer, i);
    if (is_skipped(coverage->drawer, op))
      fprintf(out, "Skipped %s: the fuzzer cannot draw its inputs.\n", op->name);
  }
}

/* These take over their json_t, which may be NULL, and leave false in ok if memory ran out. */
static json_t *put(json_t *object, const char *key, json_t *value, bool *ok) {
  if (!json_object_set_new(object, key, value)) return value;
  *ok = false;
  return NULL;
}

static void put_counts(json_t *object, const char *(*name)(int), const uint64_t *counts, int count,
                       bool *ok) {
  for (int i = 0; i < count; i++) put(object, name(i), json_integer((json_int_t)counts[i]), ok);
}

json_t *td_coverage_json(const td_coverage *coverage) {
  bool ok = true;
  json_t *json = json_object(), *ops = put(json, "ops", json_object(), &ok);
  put(json, "pairs", json_integer(count_pairs(coverage, 0)), &ok);
  put(json, "pairs_covered", json_integer(count_pairs(coverage, 1)), &ok);
  put_counts(put(json, "features", json_object(), &ok), feature_name, coverage->features,
             TD_FEATURE_COUNT, &ok);
  put_counts(put(json, "invalid", json_object(), &ok), td_flaw_name, coverage->flaws, TD_FLAW_COUNT,
             &ok);
  json_t *skipped = put(json, "skipped_ops", json_array(), &ok);
  for (size_t i = 0; i < coverage->op_count; i++) {
    const td_op *op = td_drawer_op(coverage->drawer, i);
    if (is_skipped(coverage->drawer, op)) {
      ok &= !json_array_append_new(skipped, json_string(op->name));
      continue;
    }
    json_t *row = put(ops, op->name, json_object(), &ok);
    for (td_dtype dtype = 0; dtype < TD_DTYPE_COUNT; dtype++)
      if (td_drawer_takes(coverage->drawer, op, dtype))
        put(row, td_dtype_name(dtype), json_integer((json_int_t)coverage->nodes[i][dtype]), &ok);
  }
  if (ok) return json;
  json_decref(json);
  return NULL;
}
