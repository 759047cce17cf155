/* Times validating and planning programs of growing length, and prints Markdown. */
#include <stdio.h>
#include <stdlib.h>

#include "kernels/base/clock.h"
#include "kernels/program/plan.h"
#include "server/daemon/tuning.h"

enum { INPUTS = 3, ROUNDS = 31, MEDIAN = ROUNDS / 2 };

static td_node nodes[TD_MAX_NODES];
static td_value_id ids[TD_MAX_NODES][2];

/* Chains, reductions and views, with values that are used again much later. */
static void write_nodes(void) {
  static const struct {
    const char *op;
    size_t arity;
  } cycle[] = {{"mul", 2}, {"add", 2},  {"gelu", 1}, {"permute_dims", 1},
               {"sub", 2}, {"relu", 1}, {"sum", 1},  {"add", 2}};
  for (td_value_id i = 0; i < TD_MAX_NODES; i++) {
    size_t step = i % TD_COUNTOF(cycle);
    ids[i][0] = i ? INPUTS + i - 1 : 0;
    ids[i][1] = step == 0 ? 2 : step == 1 ? 1 : INPUTS + i / 16 * 8;
    nodes[i] = (td_node){cycle[step].op, ids[i], .input_count = cycle[step].arity};
  }
}

static int64_t time_once(size_t count) {
  static const td_program_input inputs[INPUTS] = {
      {.operand.type = {TD_F32, {2, {64, 64}}}},
      {.operand.type = {TD_F32, {1, {64}}}},
      {.operand = {.weak = true, .scalar = {TD_KIND_FLOAT, .f = 1.5}}}};
  td_value_id last = (td_value_id)(INPUTS + count - 1);
  td_program program = {inputs, INPUTS, nodes, count, &last, .output_count = 1};
  td_arena arena;
  td_graph graph;
  td_plan_key key;
  td_plan plan;
  const td_element *scalars;
  td_error err;
  int64_t start = td_now_ns();
  td_arena_init(&arena, NULL, 0, TD_GIB);
  if (td_program_validate(&program, &arena, &graph, &err) != TD_OK ||
      td_plan_key_make(&graph, &arena, &key, &err) != TD_OK ||
      td_plan_build(&graph, &arena, &plan, &scalars, &err) != TD_OK) {
    fprintf(stderr, "%s\n", err.text);
    exit(EXIT_FAILURE);
  }
  td_arena_free(&arena);
  return td_now_ns() - start;
}

static int by_size(const void *a, const void *b) {
  return (*(const int64_t *)a > *(const int64_t *)b) - (*(const int64_t *)a < *(const int64_t *)b);
}

int main(void) {
  static const size_t counts[] = {1000, 10000, TD_MAX_NODES};
  int64_t times[TD_COUNTOF(counts)][ROUNDS];
  td_tune_malloc(1);
  write_nodes();
  for (int round = 0; round < ROUNDS; round++)
    for (size_t i = 0; i < TD_COUNTOF(counts); i++) times[i][round] = time_once(counts[i]);
  puts("| Nodes | Median (ms) | Against 1,000 |\n|---:|---:|---:|");
  for (size_t i = 0; i < TD_COUNTOF(counts); i++) {
    qsort(times[i], ROUNDS, sizeof **times, by_size);
    double median = (double)times[i][MEDIAN];
    printf("| %zu | %.2f | %.1fx |\n", counts[i], median / 1e6, median / (double)times[0][MEDIAN]);
  }
  return 0;
}
