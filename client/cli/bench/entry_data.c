/* With no range given, no element is zero but a bool, and the values suit the program: its result
 * stays finite, and its rounding error small beside it, so that a wrong one stands out. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/bench/entry_program.h"
#include "kernels/ops/registry.h"

typedef struct {
  bool positive; /* Sums then do not cancel, and roots and logarithms exist. */
  double ones;   /* The share of elements that are 1, which keeps a product in range. */
} taste;

static taste find_taste(const td_graph *graph) {
  taste wanted = {0};
  for (size_t i = 0; i < graph->program->node_count; i++) {
    const td_typed_node *node = &graph->nodes[i];
    int id = node->op->id;
    wanted.positive |= id == TD_OP_sqrt || id == TD_OP_log || id == TD_OP_pow ||
                       node->op->combine == &td_ops[TD_OP_add];
    if (node->op->combine != &td_ops[TD_OP_mul]) continue;
    double factors =
        (double)td_shape_count(&graph->values[graph->program->nodes[i].inputs[0]].type.shape) /
        fmax((double)td_shape_count(&node->signature.result.shape), 1);
    wanted.ones = fmax(wanted.ones, 1 - 8 / fmax(factors, 1));
  }
  return wanted;
}

static double draw(const td_tensor_spec *spec, const taste *wanted, unsigned short state[3]) {
  double share = erand48(state);
  bool is_float = td_is_floating(spec->dtype);
  if (spec->has_range && is_float)
    return fmin(fmax(spec->low * (1 - share) + spec->high * share, spec->low), spec->high);
  if (spec->has_range)
    return ceil(spec->low) + floor(share * (floor(spec->high) - ceil(spec->low) + 1));
  if (spec->dtype == TD_BOOL) return share < 0.5;
  double value = is_float ? 0.5 + 2 * share : 1 + 100 * share;
  if (wanted->ones > 0 && erand48(state) < wanted->ones) value = 1;
  bool has_sign = !wanted->positive && td_dtype_kind(spec->dtype) != TD_KIND_UNSIGNED;
  return has_sign && jrand48(state) < 0 ? -value : value;
}

static void begin(uint64_t seed, unsigned short out_state[3]) {
  /* Near seeds would otherwise begin alike. */
  seed = (seed + 0x7411) * UINT64_C(0x9e3779b97f4a7c15);
  for (int i = 0; i < 3; i++) out_state[i] = (unsigned short)(seed >> 16 * (i + 1));
}

static td_status fill(const td_type *type, const td_tensor_spec *spec, const taste *wanted,
                      unsigned short state[3], void **out_data, td_error *err) {
  size_t size = td_dtype_size(type->dtype), bytes = td_type_bytes(type);
  char *data = *out_data = malloc(bytes + 1);
  if (!data) return td_out_of_memory(err, bytes);
  for (size_t offset = 0; offset < bytes; offset += size) {
    td_scalar value = td_scalar_float(draw(spec, wanted, state));
    bool is_one = wanted->ones > 0 && !spec->has_range && fabs(value.f) == 1;
    if (td_is_complex(type->dtype) && !is_one)
      value = td_scalar_complex(value.f, draw(spec, wanted, state));
    memcpy(data + offset, td_scalar_cast(value, type->dtype).bytes, size);
  }
  return TD_OK;
}

td_status td_entry_program_fill(td_entry_program *program, uint64_t seed, td_error *err) {
  unsigned short state[3];
  begin(seed, state);
  taste wanted = find_taste(&program->graph);
  for (size_t i = 0; i < program->program.input_count; i++) {
    td_operand *input = &program->inputs[i].operand;
    if (input->weak) continue;
    void *data;
    TD_TRY(fill(&input->type, &program->specs[i], &wanted, state, &data, err));
    input->constant = data;
  }
  return TD_OK;
}

td_status td_random_elements(const td_tensor_spec *spec, uint64_t seed, void **out_data,
                             td_error *err) {
  unsigned short state[3];
  begin(seed, state);
  return fill(&(td_type){spec->dtype, spec->shape}, spec, &(taste){0}, state, out_data, err);
}
