#include "client/cli/fuzz/judge.h"

#include <inttypes.h>
#include <string.h>

#include "client/cli/fuzz/listing.h"
#include "client/cli/fuzz/model.h"
#include "kernels/base/text.h"
#include "kernels/ops/plugin.h"
#include "kernels/program/validate.h"
#include "kernels/ref/expect.h"

typedef struct {
  const td_target *target;
  const td_program *program;
  td_arena arena;
  td_graph graph;
  td_answer unfused, fused;
  td_verdict *verdict;
} trial;

const char *td_verdict_name(td_verdict_kind kind) {
  static const char *const names[] = {"passed",      "skipped",    "wrong type",
                                      "wrong value", "bad fusion", "wrong error",
                                      "refused",     "bad reply",  "no answer"};
  return names[kind];
}

#define RULE(t, KIND, ...)                 \
  ((t)->verdict->kind = TD_VERDICT_##KIND, \
   td_error_set(&(t)->verdict->why, TD_REASON_INTERNAL, __VA_ARGS__))

static bool decided(const trial *t) { return t->verdict->kind != TD_VERDICT_PASSED; }

static td_error describe(const td_answer *answer) {
  td_error text = {.text = "a result"};
  if (answer->error)
    td_error_set(&text, TD_REASON_INTERNAL, "%s (%s): %s",
                 tensord_code_name(tensord_error_code(answer->error)),
                 tensord_error_reason(answer->error), tensord_error_message(answer->error));
  return text;
}

/* Whether the device is a GPU, and a plugin's op in the program has no expression for it. */
static bool needs_cpu(trial *t) {
  td_graph graph;
  td_error err;
  if (!strcmp(t->target->device, "cpu") ||
      td_program_validate(t->program, &t->arena, &graph, &err) != TD_OK)
    return false;
  for (size_t i = 0; i < t->program->node_count; i++) {
    const td_plugin_op *row = td_as_plugin(graph.nodes[i].op);
    if (row && !row->cuda[graph.nodes[i].signature.compute_dtype]) return true;
  }
  return false;
}

/* Rules on the outcomes of a call that say nothing about the program's arithmetic. */
static td_status screen(trial *t, td_status status, const td_answer *answer, const td_error *err) {
  tensord_code code = tensord_error_code(answer->error);
  if (status == TD_INTERNAL)
    RULE(t, BAD_REPLY, "%s", err->text);
  else if (status != TD_OK)
    return status;
  else if (code == TENSORD_UNAVAILABLE || code == TENSORD_DEADLINE_EXCEEDED ||
           code == TENSORD_CANCELLED)
    RULE(t, NO_ANSWER, "%s", describe(answer).text);
  else if (code == TENSORD_RESOURCE_EXHAUSTED || (code == TENSORD_UNIMPLEMENTED && needs_cpu(t)))
    RULE(t, SKIPPED, "%s", describe(answer).text);
  return TD_OK;
}

/* Names the node in the verdict, as in "node 2, add(f32[3], 1.5)". */
static void blame(trial *t, size_t index) {
  const td_node *node = &t->program->nodes[index];
  td_text inputs = {0};
  for (size_t i = 0; i < node->input_count; i++) {
    const td_operand *input = &t->graph.values[node->inputs[i]];
    td_text_printf(
        &inputs, "%s%s", i ? ", " : "",
        input->weak ? td_format_weak(input->scalar).text : td_format_type(&input->type).text);
  }
  td_error_prefix(&t->verdict->why, "node %zu, %s(%s)", index, node->op,
                  inputs.data ? inputs.data : "");
  td_text_free(&inputs);
  t->verdict->op = t->graph.nodes[index].op;
  t->verdict->value = t->graph.nodes[index].first_output;
}

static bool same_type(const td_type *a, const td_type *b) {
  return a->dtype == b->dtype && td_shape_equal(&a->shape, &b->shape);
}

static bool zero_was_due(const td_expectation *expected, const td_operand *got) {
  int64_t at = td_first_difference(&got->type, got->constant, expected->values);
  size_t size = td_dtype_size(got->type.dtype);
  return at >= 0 && !memcmp((char *)expected->values + (size_t)at * size, &(td_element){{0}}, size);
}

static void compare(trial *t, const td_ref_call *call, const td_expectation *expected,
                    const td_operand *got) {
  td_verdict *verdict = t->verdict;
  if (td_model_check_dtype(expected->op, call, got->type.dtype, &verdict->why) != TD_OK)
    verdict->kind = TD_VERDICT_WRONG_TYPE;
  else if (td_expectation_check(expected, &got->type, got->constant, &verdict->why) != TD_OK)
    verdict->kind = same_type(&got->type, &expected->signature.result) ? TD_VERDICT_WRONG_VALUE
                                                                       : TD_VERDICT_WRONG_TYPE;
  else if (td_model_check_values(expected, call, got, &verdict->why) != TD_OK)
    verdict->kind = TD_VERDICT_WRONG_VALUE;
  if (verdict->kind == TD_VERDICT_WRONG_VALUE) verdict->zero_was_due = zero_was_due(expected, got);
  verdict->nodes++;
  verdict->elements += (uint64_t)td_shape_count(&got->type.shape);
}

/* Holds a node's result against ref, on the daemon's own inputs to it. got is NULL if the node met
 * a fault. */
static td_status check_node(trial *t, size_t index, const td_operand *got, td_error *err) {
  const td_node *node = &t->program->nodes[index];
  td_operand *inputs = TD_ARENA_NEW(&t->arena, td_operand, node->input_count);
  if (!inputs) return td_out_of_memory(err, node->input_count * sizeof *inputs);
  for (size_t i = 0; i < node->input_count; i++) inputs[i] = t->unfused.values[node->inputs[i]];
  td_ref_call call = {node->op, inputs, node->input_count, node->attrs, node->attr_count, 0};
  td_expectation expected;
  td_status status = td_expect(&call, &expected, err);
  bool fault_is_due = status != TD_OK && td_is_fault(err->reason);
  if (fault_is_due && got)
    RULE(t, WRONG_ERROR, "it gave a result, and the reference fails: %s", err->text);
  else if (status == TD_OK && !got)
    RULE(t, REFUSED, "it met a fault, and the reference meets none");
  else if (status == TD_OK)
    compare(t, &call, &expected, got);
  td_expectation_free(&expected);
  if (decided(t)) blame(t, index);
  return fault_is_due ? TD_OK : status;
}

static td_status check_unfused(trial *t, td_error *err) {
  td_status status = td_trace(t->target, t->program, &t->unfused, err);
  TD_TRY(screen(t, status, &t->unfused, err));
  if (!decided(t) && t->unfused.error) RULE(t, REFUSED, "%s", describe(&t->unfused).text);
  size_t sound = t->unfused.value_count - t->program->input_count;
  for (size_t i = 0; !decided(t) && i <= sound && i < t->program->node_count; i++)
    TD_TRY(
        check_node(t, i, i < sound ? &t->unfused.values[t->program->input_count + i] : NULL, err));
  return TD_OK;
}

/* An input that is an output comes back with only 0 and 1 in it. */
static int64_t first_other_truth(const td_operand *got, const td_operand *sent) {
  const uint8_t *x = got->constant, *y = sent->constant;
  for (int64_t i = 0, count = td_shape_count(&got->type.shape); i < count; i++)
    if (x[i] != (y[i] != 0)) return i;
  return -1;
}

static void compare_output(trial *t, size_t index) {
  td_value_id id = t->program->outputs[index];
  const td_operand *got = &t->fused.values[index], *want = &t->unfused.values[id];
  td_dtype dtype = want->type.dtype;
  if (!same_type(&got->type, &want->type)) {
    RULE(t, FUSION, "output %zu is %s when fused, and %s when not", index,
         td_format_type(&got->type).text, td_format_type(&want->type).text);
  } else {
    int64_t at = id < t->program->input_count && dtype == TD_BOOL
                     ? first_other_truth(got, want)
                     : td_first_difference(&want->type, got->constant, want->constant);
    if (at < 0) return;
    size_t offset = (size_t)at * td_dtype_size(dtype);
    td_scalar x = td_scalar_read(dtype, (const char *)got->constant + offset);
    td_scalar y = td_scalar_read(dtype, (const char *)want->constant + offset);
    RULE(t, FUSION, "element %" PRId64 " of output %zu is %s when fused, and %s when not", at,
         index, td_format_scalar(x).text, td_format_scalar(y).text);
  }
  t->verdict->value = id;
}

/* A node that is not deterministic may give other bits in another layout, and then so may all that
 * follows. So the fused program runs again and shows those nodes. If one differs, the first that
 * does is judged in place of the outputs. */
static td_status allow_for_variation(trial *t, td_error *err) {
  td_program shown = *t->program;
  td_value_id *outputs =
      TD_ARENA_NEW(&t->arena, td_value_id, shown.output_count + shown.node_count);
  if (!outputs) return td_out_of_memory(err, shown.node_count * sizeof *outputs);
  shown.outputs = memcpy(outputs, shown.outputs, shown.output_count * sizeof *outputs);
  for (const td_typed_node *node = t->graph.nodes; node < t->graph.nodes + shown.node_count; node++)
    if (node->needed && node->first_output < t->unfused.value_count &&
        !(node->signature.contracts.given & TD_CONTRACT_DETERMINISTIC))
      outputs[shown.output_count++] = node->first_output;
  if (shown.output_count == t->program->output_count) return TD_OK;

  td_answer answer;
  td_status status = td_ask_outputs(t->target, &shown, &answer, err);
  for (size_t i = t->program->output_count; status == TD_OK && i < answer.value_count; i++) {
    const td_operand *got = &answer.values[i], *before = &t->unfused.values[outputs[i]];
    if (!same_type(&got->type, &before->type)) break;
    if (td_first_difference(&got->type, got->constant, before->constant) < 0) continue;
    td_verdict differed = *t->verdict;
    t->verdict->kind = TD_VERDICT_PASSED;
    status = check_node(t, outputs[i] - shown.input_count, got, err);
    if (decided(t)) *t->verdict = differed;
    break;
  }
  td_answer_free(&answer);
  return status == TD_INTERNAL ? TD_OK : status;
}

static bool shows_sign_of_computed_nan(const trial *t) {
  const td_program *program = t->program;
  for (size_t i = 0; program->input_count + i < t->unfused.value_count; i++) {
    td_value_id last = program->nodes[i].inputs[program->nodes[i].input_count - 1];
    if (last >= program->input_count &&
        td_shows_sign_of_nan(t->graph.nodes[i].op, &t->unfused.values[last]))
      return true;
  }
  return false;
}

static td_status check_fused(trial *t, td_error *err) {
  td_status status = td_ask_outputs(t->target, t->program, &t->fused, err);
  TD_TRY(screen(t, status, &t->fused, err));
  if (decided(t) || shows_sign_of_computed_nan(t)) return TD_OK;
  size_t known = t->unfused.value_count;
  bool may_fault = known < t->graph.value_count;
  if (may_fault && td_answer_faulted(&t->fused)) return TD_OK;
  if (t->fused.error)
    RULE(t, FUSION, "only the fused run gave %s", describe(&t->fused).text);
  else if (may_fault && t->graph.nodes[known - t->program->input_count].needed)
    RULE(t, FUSION, "only the unfused run met the fault of node %zu",
         known - t->program->input_count);
  for (size_t i = 0; !decided(t) && i < t->program->output_count; i++)
    if (t->program->outputs[i] < known) compare_output(t, i);
  return decided(t) && !t->fused.error ? allow_for_variation(t, err) : TD_OK;
}

static td_status check_valid(trial *t, td_error *err) {
  td_status status = td_program_validate(t->program, &t->arena, &t->graph, err);
  if (status != TD_OK) {
    td_error_prefix(err, "the case expects no error, and its program is invalid");
    return status;
  }
  TD_TRY(check_unfused(t, err));
  return decided(t) ? TD_OK : check_fused(t, err);
}

static td_status check_invalid(trial *t, const td_case_error *due, td_error *err) {
  const td_answer *answer = &t->fused;
  td_status status = td_ask_outputs(t->target, t->program, &t->fused, err);
  bool right_kind = (td_status)tensord_error_code(answer->error) == due->code &&
                    td_answer_has_reason(answer, due->reason);
  if (right_kind && (!due->mention || strstr(tensord_error_message(answer->error), due->mention)))
    return TD_OK;
  if (!right_kind) TD_TRY(screen(t, status, answer, err));
  if (decided(t)) return TD_OK;
  RULE(t, WRONG_ERROR, "%s: expected %s (%s)%s%s, and got %s", due->flaw ? due->flaw : "invalid",
       td_status_name(due->code), td_reason_name(due->reason),
       due->mention ? " that mentions " : "", due->mention ? td_quote(due->mention).text : "",
       describe(answer).text);
  return TD_OK;
}

td_status td_judge(const td_target *target, const td_case *c, td_verdict *out_verdict,
                   td_error *err) {
  *out_verdict = (td_verdict){.value = TD_NO_VALUE};
  trial t = {.target = target, .program = &c->program, .verdict = out_verdict};
  td_arena_init(&t.arena, NULL, 0, SIZE_MAX);
  td_status status =
      c->error.code == TD_OK ? check_valid(&t, err) : check_invalid(&t, &c->error, err);
  td_answer_free(&t.unfused);
  td_answer_free(&t.fused);
  td_arena_free(&t.arena);
  return status;
}
