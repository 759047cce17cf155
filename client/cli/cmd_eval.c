#include <stdlib.h>
#include <string.h>

#include "client/cli/attributes.h"
#include "client/cli/expr/expression.h"
#include "client/cli/job.h"
#include "client/cli/terminal.h"

typedef struct {
  td_job job; /* Its inputs are in the order of the bindings. */
  const char *text;
  td_binding *bindings;
  td_expression expression;
  td_arena arena;
} evaluation;

static td_status parse_binding(const char *word, evaluation *e, td_error *err) {
  size_t length = td_name_length(word), index = e->job.input_count;
  if (!length || word[length] != '=' || !word[length + 1])
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "%s is not NAME=INPUT, with a name of letters, digits and _; an expression "
                   "with blanks needs quotes",
                   td_quote(word).text);
  char *name = TD_ARENA_NEW(&e->arena, char, length + 1);
  if (!name) return td_out_of_memory(err, length);
  memcpy(name, word, length);
  if (td_is_reserved_name(name))
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is a constant, and cannot be bound", name);
  for (size_t i = 0; i < index; i++)
    if (!strcmp(name, e->bindings[i].name))
      return td_fail(err, TD_INVALID_ARGUMENT, "%s is bound twice", td_quote(name).text);
  td_input *input = &e->job.inputs[e->job.input_count++];
  TD_TRY(td_input_parse(word + length + 1, input, err));
  e->bindings[index] = (td_binding){name, input->kind == TD_WORD_NUMBER, .number = input->number};
  return TD_OK;
}

static td_status parse_bindings(const td_command_line *line, evaluation *e, td_error *err) {
  TD_TRY(td_job_reserve(&e->job, line->word_count, err));
  e->bindings = TD_ARENA_NEW(&e->arena, td_binding, line->word_count);
  if (!e->bindings) return td_out_of_memory(err, line->word_count * sizeof *e->bindings);
  for (size_t i = 1; i < line->word_count; i++) TD_TRY(parse_binding(line->words[i], e, err));
  return TD_OK;
}

/* A weak scalar cannot be an output, so an expression of numbers alone becomes one more input. */
static td_status finish_terms(evaluation *e, td_error *err) {
  for (size_t i = 0; i < e->job.input_count; i++)
    if (!e->bindings[i].used)
      return td_fail(err, TD_INVALID_ARGUMENT, "%s is bound, but the expression does not use it",
                     td_quote(e->bindings[i].name).text);
  td_expr_term *result = &e->expression.terms[e->expression.count - 1];
  if (result->kind != TD_EXPR_NUMBER) return TD_OK;
  result->kind = TD_EXPR_TENSOR;
  result->binding = e->job.input_count++;
  td_input *input = &e->job.inputs[result->binding];
  *input = (td_input){.kind = TD_WORD_NUMBER, .number = result->number};
  return td_input_make_typed(input, err);
}

static td_status build(td_job *job, tensord_request **out_request, td_error *err) {
  evaluation *e = TD_CONTAINER_OF(job, evaluation, job);
  size_t count = e->expression.count;
  tensord_value *values = TD_ARENA_NEW(&e->arena, tensord_value, count);
  if (!values) return td_out_of_memory(err, count * sizeof *values);
  tensord_request *request = *out_request = tensord_request_new_program();
  for (size_t i = 0; i < job->input_count; i++)
    if (job->inputs[i].kind != TD_WORD_NUMBER) td_input_add(&job->inputs[i], request);
  for (size_t i = 0; i < count; i++) {
    const td_expr_term *term = &e->expression.terms[i];
    tensord_value inputs[TD_MAX_ARGUMENTS];
    for (size_t j = 0; j < term->input_count; j++)
      inputs[j] = term->inputs[j] == TD_NO_TERM ? TENSORD_NO_VALUE : values[term->inputs[j]];
    values[i] = term->kind == TD_EXPR_TENSOR ? job->inputs[term->binding].value
                : term->kind == TD_EXPR_NUMBER
                    ? td_add_number_input(request, term->number)
                    : tensord_request_add_node(request, term->op, inputs, term->input_count);
    TD_TRY(td_apply_attrs(term->attrs, term->attr_count, &e->arena, request, err));
  }
  tensord_request_add_output(request, values[count - 1]);
  return TD_OK;
}

/* The term of a node, or NULL. */
static const td_expr_term *find_node(const td_expression *expression, size_t node) {
  for (size_t i = 0; i < expression->count; i++)
    if (expression->terms[i].kind == TD_EXPR_OP && !node--) return &expression->terms[i];
  return NULL;
}

/* Reads the N of a message that begins "KIND N: ". Returns what follows that, or NULL. */
static const char *after_number(const char *message, const char *kind, size_t *out_number) {
  if (strncmp(message, kind, strlen(kind)) != 0) return NULL;
  char *end;
  *out_number = strtoul(message + strlen(kind), &end, 10);
  return strncmp(end, ": ", 2) == 0 ? end + 2 : NULL;
}

/* The first use of an input of the program, or NULL. The tensors come first among those. */
static const td_expr_term *find_input(const evaluation *e, size_t input) {
  size_t binding = 0;
  while (binding < e->job.input_count && (e->job.inputs[binding].kind == TD_WORD_NUMBER || input--))
    binding++;
  for (size_t i = 0; i < e->expression.count; i++) {
    const td_expr_term *term = &e->expression.terms[i];
    if (term->kind == TD_EXPR_TENSOR && term->binding == binding) return term;
  }
  return NULL;
}

/* Finds the term that the daemon's message is about, and steps past the number that says so. In a
 * program of one node the message has only the op's name. */
static const td_expr_term *blame(const evaluation *e, const tensord_error *error,
                                 const char **message) {
  const td_expression *expression = &e->expression;
  size_t number;
  const char *of_node = after_number(*message, "node ", &number);
  const char *rest = of_node ? of_node : after_number(*message, "input ", &number);
  if (rest) {
    *message = rest;
    return of_node ? find_node(expression, number) : find_input(e, number);
  }
  const td_expr_term *only = find_node(expression, 1) ? NULL : find_node(expression, 0);
  if (!only || !strcmp(tensord_error_reason(error), td_reason_name(TD_REASON_UNKNOWN_OP)))
    return only;
  size_t length = strlen(only->op);
  return !strncmp(*message, only->op, length) && (*message)[length] == ':' ? only : NULL;
}

static td_exit report(td_job *job, const td_command_line *line, tensord_error *error) {
  const evaluation *e = TD_CONTAINER_OF(job, evaluation, job);
  const char *message = tensord_error_message(error);
  const td_expr_term *term = blame(e, error, &message);
  if (!term) return td_report_error(line, error);
  if (term->failure && tensord_error_code(error) == TENSORD_INVALID_ARGUMENT)
    message = term->failure;
  td_error err;
  td_error_set(&err, TD_REASON_BAD_REQUEST, "%s, in '%s': %s",
               td_describe_place(e->text, term->place).text, td_excerpt(e->text, term->place).text,
               message);
  td_exit outcome = td_report_error_as(line, error, err.text);
  td_point_at(stderr, e->text, term->place);
  return outcome;
}

static td_exit perform(const td_command_line *line, evaluation *e) {
  td_error err;
  if (parse_bindings(line, e, &err) != TD_OK) return td_report_usage(line, &err);
  if (td_expression_parse(e->text, e->bindings, e->job.input_count, &e->expression, &err) !=
      TD_OK) {
    td_error_prefix(&err, "%s", td_describe_place(e->text, e->expression.fault).text);
    td_report_failure(line, TD_INVALID_ARGUMENT, &err);
    td_point_at(stderr, e->text, e->expression.fault);
    return td_refer_to_help(line);
  }
  if (finish_terms(e, &err) != TD_OK) return td_report_usage(line, &err);
  return td_job_run(&e->job, line);
}

static td_exit run(const td_command_line *line) {
  evaluation e = {.job = {.build = build, .report = report}, .text = line->words[0]};
  td_arena_init(&e.arena, NULL, 0, SIZE_MAX);
  td_exit outcome = perform(line, &e);
  td_expression_free(&e.expression);
  td_arena_free(&e.arena);
  td_job_free(&e.job);
  return outcome;
}

const td_command td_eval_command = {
    .name = "eval",
    .arguments = "EXPR [NAME=INPUT]...",
    .summary = "Run an expression as one fused program",
    .details =
        "\nThe expression is Python, and means what it would in NumPy:\n"
        "  + - * / // % ** @   < <= == != >= >   -a   (a)   2   1e-3   True   inf\n"
        "  sum(a, axis=(0, 1), keepdims=True)   cast(a, dtype=f16)   any op of `tensorctl ops`\n"
        "  a[1:, ::-1]   a[..., 0]   matmul(a, b, None, residual, activation=relu)\n" TD_INPUT_HELP,
    .examples =
        "  tensorctl eval 'sum(gelu(a * 1.5 + b), axis=1)' a=a.npy b=@bias -o out.npy\n"
        "  tensorctl eval 'x / sqrt(sum(x * x, axis=-1, keepdims=True))' x=@table --keep unit\n"
        "  tensorctl eval 'where(x > limit, x, 0)[:4]' x=@table limit=0.5 --dry-run\n",
    .flags = td_job_flags,
    .min_words = 1,
    .max_words = SIZE_MAX,
    .dash_may_begin_word = true,
    .run = run,
};
