#include "kernels/program/identity.h"

#include <string.h>
#include <sys/auxv.h>

#include "kernels/program/plan.h"

static uint64_t *put_integers(uint64_t *at, const int64_t *integers, int count) {
  for (int i = 0; i < count; i++) *at++ = (uint64_t)integers[i];
  return at;
}

static uint64_t *put_type(uint64_t *at, const td_type *type) {
  *at++ = (uint64_t)type->dtype << 8 | (uint64_t)type->shape.rank;
  return put_integers(at, type->shape.extents, type->shape.rank);
}

static uint64_t *put_elements(uint64_t *at, const td_element *elements, size_t count) {
  memcpy(at, elements, count * sizeof *elements);
  return at + count * TD_ELEMENT_WORDS;
}

size_t td_node_identity(const td_typed_node *node, bool with_scalars, uint64_t *out_words) {
  const td_signature *signature = &node->signature;
  uint64_t *at = out_words;
  *at++ = (uint64_t)node->op->id << 48 | (uint64_t)signature->operand_dtype << 40 |
          (uint64_t)signature->compute_dtype << 32 | signature->reduced_axes;
  at = put_type(at, &signature->result);
  for (int i = 0; i < TD_MAX_OP_INPUTS; i++) *at++ = node->reads[i];
  if (node->op->kind == TD_OP_VIEW) {
    const td_selection *selection = &signature->selection;
    int rank = signature->result.shape.rank;
    *at++ = (uint64_t)selection->first;
    at = put_integers(at, selection->steps, rank);
    for (int axis = 0; axis < rank; axis++) *at++ = (uint64_t)selection->axes[axis];
  }
  if (node->op->kind == TD_OP_ROUTINE) {
    *at++ = node->read_count;
    memcpy(at, &signature->settings, sizeof signature->settings);
    at += sizeof signature->settings / sizeof *at;
  }
  if (with_scalars) {
    at = put_elements(at, signature->weak_inputs, TD_MAX_OP_INPUTS);
    at = put_elements(at, signature->number_attrs, TD_MAX_NUMBER_ATTRS);
  }
  return (size_t)(at - out_words);
}

static uint64_t mix(uint64_t a, uint64_t b) {
  unsigned __int128 product = (unsigned __int128)a * b;
  return (uint64_t)product ^ (uint64_t)(product >> 64);
}

uint64_t td_hash_words(const uint64_t *words, size_t count) {
  uint64_t secret[2];
  memcpy(secret, (const void *)getauxval(AT_RANDOM), sizeof secret);
  uint64_t hash = mix(secret[0], secret[1] | 1);
  for (size_t i = 0; i < count; i++) hash = mix(hash ^ words[i], 0x9e3779b97f4a7c15u);
  return hash;
}

static size_t input_identity(const td_program_input *input, uint64_t *out_words) {
  uint64_t *at = out_words;
  *at++ = input->operand.weak ? 0 : (uint64_t)input->panel_width << 2 | (input->strides ? 2 : 1);
  if (input->operand.weak) return 1;
  at = put_type(at, &input->operand.type);
  *at++ = (uint64_t)input->offset;
  if (input->strides) at = put_integers(at, input->strides, input->operand.type.shape.rank);
  return (size_t)(at - out_words);
}

/* Returns the count of words, which go to out unless that is NULL. */
static size_t write_key(const td_graph *graph, uint64_t *out) {
  const td_program *program = graph->program;
  uint64_t unkept[TD_MAX_IDENTITY_WORDS];
  size_t count = 0;
#define NEXT (out ? out + count : unkept)
#define PUT(word) (*NEXT = (word), count++)
  PUT(program->input_count << 32 | program->node_count);
  PUT(program->output_count << 1 | program->unfused);
  for (size_t i = 0; i < program->input_count; i++)
    count += input_identity(&program->inputs[i], NEXT);
  for (size_t i = 0; i < program->node_count; i++) {
    PUT(graph->nodes[i].needed);
    count += td_node_identity(&graph->nodes[i], false, NEXT);
    for (size_t k = TD_MAX_OP_INPUTS; k < graph->nodes[i].read_count; k++)
      PUT(graph->nodes[i].reads[k]);
  }
  for (size_t i = 0; i < program->output_count; i++) PUT(graph->outputs[i]);
#undef PUT
#undef NEXT
  return count;
}

td_status td_plan_key_make(const td_graph *graph, td_arena *arena, td_plan_key *out_key,
                           td_error *err) {
  size_t count = write_key(graph, NULL);
  uint64_t *words = TD_ARENA_NEW(arena, uint64_t, count);
  if (!words) return td_out_of_memory(err, count * sizeof *words);
  write_key(graph, words);
  *out_key = (td_plan_key){words, count * sizeof *words, td_hash_words(words, count)};
  return TD_OK;
}
