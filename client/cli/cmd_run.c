#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/attributes.h"
#include "client/cli/job.h"
#include "client/cli/terminal.h"

typedef struct {
  td_job job;
  const char *op;
  td_attributes attributes;
  tensord_value *places; /* For each input of the op. One that is left out has TENSORD_NO_VALUE. */
  size_t place_count;
} one_op;

static td_status parse_word(const char *word, one_op *work, td_error *err) {
  if (td_classify_word(word) != TD_WORD_ATTRIBUTE) {
    bool left_out = !strcmp(word, "none") && access(word, F_OK) != 0;
    work->places[work->place_count++] = left_out ? TENSORD_NO_VALUE : 0;
    return left_out ? TD_OK : td_input_parse(word, &work->job.inputs[work->job.input_count++], err);
  }
  const char *value = strchr(word, '=') + 1;
  if (*value != '@') return td_attributes_add(&work->attributes, word, err);
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "%s: an attribute cannot be a tensor; run takes its inputs in order, so write %s",
                 td_quote(word).text, td_quote(value).text);
}

static td_status parse(const td_command_line *line, one_op *work, td_error *err) {
  TD_TRY(td_job_reserve(&work->job, line->word_count, err));
  work->places = calloc(line->word_count, sizeof *work->places);
  if (!work->places) return td_out_of_memory(err, line->word_count * sizeof *work->places);
  for (size_t i = 1; i < line->word_count; i++) TD_TRY(parse_word(line->words[i], work, err));
  return TD_OK;
}

static td_status build(td_job *job, tensord_request **out_request, td_error *err) {
  one_op *work = TD_CONTAINER_OF(job, one_op, job);
  bool has_gap = work->place_count > job->input_count; /* Only a program can say so. */
  tensord_request *request = *out_request =
      has_gap ? tensord_request_new_program() : tensord_request_new(work->op);
  td_input *input = job->inputs;
  for (size_t i = 0; i < work->place_count; i++) {
    if (work->places[i] == TENSORD_NO_VALUE) continue;
    td_input_add(input, request);
    work->places[i] = input++->value;
  }
  if (has_gap)
    tensord_request_add_output(
        request, tensord_request_add_node(request, work->op, work->places, work->place_count));
  return td_attributes_apply(&work->attributes, request, err);
}

static td_exit report(td_job *job, const td_command_line *line, tensord_error *error) {
  (void)job;
  return td_report_error(line, error);
}

static td_exit run(const td_command_line *line) {
  td_error err;
  one_op work = {.job = {.build = build, .report = report}, .op = line->words[0]};
  td_attributes_init(&work.attributes);
  td_exit outcome =
      parse(line, &work, &err) == TD_OK ? td_job_run(&work.job, line) : td_report_usage(line, &err);
  td_attributes_free(&work.attributes);
  td_job_free(&work.job);
  free(work.places);
  return outcome;
}

const td_command td_run_command = {
    .name = "run",
    .arguments = "OP INPUT... [KEY=VALUE]...",
    .summary = "Run one op, and print, save or keep the result",
    .details = TD_INPUT_HELP
    "A number takes the op's dtype, and none leaves an optional input out.\n"
    "KEY=VALUE is an attribute: axis=-1  axis=0,2  'axis=[]'  keepdims=true  dtype=f64  "
    "mode=edge\n",
    .examples =
        "  tensorctl run add a.npy b.npy -o c.npy\n"
        "  tensorctl run argmax model.safetensors:embeddings.weight axis=-1 --device cuda:0\n"
        "  tensorctl run mul 'f32:[[1,2],[3,4]]' 2.5 --dry-run\n"
        "  tensorctl run matmul x.npy @weight @bias activation=gelu\n"
        "  tensorctl run add x.npy @bias --keep y\n"
        "  tensorctl run gelu x.npy -o - | tensorctl run sum - axis=0 --json\n",
    .flags = td_job_flags,
    .min_words = 1,
    .max_words = SIZE_MAX,
    .run = run,
};
