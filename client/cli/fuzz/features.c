#include "client/cli/fuzz/features.h"

#include <string.h>

#include "client/cli/fuzz/shapes.h"

#define FEATURE_IF(condition, id) ((uint32_t)(bool)(condition) << TD_FEATURE_##id)

const char *td_feature_name(td_feature feature) {
#define TD_FEATURE(id, name) name,
  static const char *const names[] = {TD_FEATURES(TD_FEATURE)};
  return names[feature];
}

static uint32_t of_elements(const td_operand *tensor) {
  td_dtype dtype = td_part_dtype(tensor->type.dtype);
  size_t size = td_dtype_size(dtype), bytes = dtype == TD_BOOL ? 0 : td_type_bytes(&tensor->type);
  uint64_t top = (uint64_t)1 << (8 * size - 1),
           normal = (uint64_t)1 << (td_dtypes[dtype].digits - 1);
  uint32_t found = 0;
  for (size_t at = 0; at < bytes; at += size) {
    uint64_t bits = 0;
    memcpy(&bits, (const char *)tensor->constant + at, size);
    uint64_t magnitude = bits & (top - 1);
    if (td_is_float(dtype))
      found |= FEATURE_IF(magnitude > top - normal, NOT_A_NUMBER) |
               FEATURE_IF(magnitude == top - normal, INFINITE) |
               FEATURE_IF(magnitude && magnitude < normal, SUBNORMAL) |
               FEATURE_IF(bits == top, NEGATIVE_ZERO);
    else if (td_dtype_kind(dtype) == TD_KIND_SIGNED)
      found |= FEATURE_IF(bits == top || bits == top - 1, INTEGER_EXTREME);
    else
      found |= FEATURE_IF(bits == top * 2 - 1, INTEGER_EXTREME);
  }
  return found;
}

static uint32_t of_size(int64_t size) {
  if (size < 7) return 0; /* Below that, nearly every number is beside a power of two. */
  int power = 63 - __builtin_clzll((uint64_t)size + 1);
  if (size > ((int64_t)1 << power) + 1) return 0;
  return FEATURE_IF(power < TD_TILE_EDGES, VECTOR_EDGE) |
         FEATURE_IF(power >= TD_TILE_EDGES && power < TD_CHUNK_EDGES, TILE_EDGE) |
         FEATURE_IF(power >= TD_CHUNK_EDGES, CHUNK_EDGE);
}

static uint32_t of_shape(const td_shape *shape) {
  int64_t count = td_shape_count(shape);
  uint32_t found = of_size(count) | FEATURE_IF(shape->rank > 8, HIGH_RANK);
  for (int axis = 0; axis < shape->rank; axis++)
    found |= FEATURE_IF(shape->extents[axis] == 0, EMPTY_AXIS) |
             FEATURE_IF(shape->extents[axis] == 1, UNIT_AXIS) |
             (count ? of_size(shape->extents[axis]) : 0);
  return found;
}

static uint32_t of_view(const td_signature *signature) {
  uint32_t found = 0;
  for (int axis = 0, before = -1; axis < signature->result.shape.rank; axis++) {
    int64_t step = signature->selection.steps[axis];
    if (!step) continue;
    found |= FEATURE_IF(step < -1 || step > 1, STRIDED) | FEATURE_IF(step < 0, REVERSED) |
             FEATURE_IF(signature->selection.axes[axis] < before, TRANSPOSED);
    before = (uint8_t)signature->selection.axes[axis];
  }
  return found;
}

static uint32_t of_elementwise(const td_graph *graph, const td_node *node,
                               const td_typed_node *typed) {
  int64_t count = td_shape_count(&typed->signature.result.shape);
  uint32_t found = 0, dtypes = 0;
  int repeated = 0;
  for (size_t i = 0; i < node->input_count; i++) {
    const td_operand *input = &graph->values[node->inputs[i]];
    found |= FEATURE_IF(input->weak, WEAK_SCALAR);
    if (input->weak) continue;
    if (i + 2 >= node->input_count) dtypes |= 1u << input->type.dtype; /* Not a condition. */
    repeated += input->type.shape.rank && td_shape_count(&input->type.shape) < count;
  }
  return found | FEATURE_IF(dtypes & (dtypes - 1), MIXED_DTYPES) | FEATURE_IF(repeated, BROADCAST) |
         FEATURE_IF(repeated == 2 && node->input_count == 2, BROADCAST_BOTH) |
         FEATURE_IF(!strcmp(td_op_shape_rule_name(typed->op), "scalars"), SCALAR_WITH_SCALAR);
}

uint32_t td_features_of(const td_graph *graph) {
  const td_program *program = graph->program;
  uint32_t found = FEATURE_IF(program->output_count > 1, SEVERAL_OUTPUTS) |
                   FEATURE_IF(program->node_count > 20, LONG_PROGRAM);
  for (size_t i = 0; i < graph->value_count; i++) {
    const td_operand *value = &graph->values[i];
    found |= of_shape(&value->type.shape);
    if (value->constant) found |= of_elements(value);
  }
  size_t uses = 0;
  for (size_t i = 0; i < program->node_count; i++) {
    const td_node *node = &program->nodes[i];
    const td_typed_node *typed = &graph->nodes[i];
    uses += node->input_count;
    found |= FEATURE_IF(td_op_input(typed->op, node->input_count - 1)->fixes_shape, AXES_INPUT);
    if (typed->op->kind == TD_OP_VIEW) found |= of_view(&typed->signature);
    if (typed->op->kind == TD_OP_ELEMENTWISE) found |= of_elementwise(graph, node, typed);
  }
  /* In a tree, each value but the last is used once. */
  return found | FEATURE_IF(uses >= graph->value_count, SHARED_VALUE);
}
