#include <string.h>

#include "client/cli/attributes.h"
#include "client/cli/job.h"
#include "client/cli/terminal.h"

typedef struct {
  td_job job;
  const char *op;
  td_attributes attributes;
} one_op;

static td_status parse_word(const char *word, one_op *work, td_error *err) {
  if (td_classify_word(word) != TD_WORD_ATTRIBUTE)
    return td_input_parse(word, &work->job.inputs[work->job.input_count++], err);
  const char *value = strchr(word, '=') + 1;
  if (*value != '@') return td_attributes_add(&work->attributes, word, err);
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "%s: an attribute cannot be a tensor; run takes its inputs in order, so write %s",
                 td_quote(word).text, td_quote(value).text);
}

static td_status parse(const td_command_line *line, one_op *work, td_error *err) {
  TD_TRY(td_job_reserve(&work->job, line->word_count, err));
  for (size_t i = 1; i < line->word_count; i++) TD_TRY(parse_word(line->words[i], work, err));
  return TD_OK;
}

static td_status build(td_job *job, tensord_request **out_request, td_error *err) {
  one_op *work = TD_CONTAINER_OF(job, one_op, job);
  *out_request = tensord_request_new(work->op);
  for (size_t i = 0; i < job->input_count; i++) td_input_add(&job->inputs[i], *out_request);
  return td_attributes_apply(&work->attributes, *out_request, err);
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
  return outcome;
}

const td_command td_run_command = {
    .name = "run",
    .arguments = "OP INPUT... [KEY=VALUE]...",
    .summary = "Run one op, and print, save or keep the result",
    .details = TD_INPUT_HELP
    "A number takes the op's dtype.\n"
    "KEY=VALUE is an attribute: axis=-1  axis=0,2  'axis=[]'  keepdims=true  dtype=f64\n",
    .examples =
        "  tensorctl run add a.npy b.npy -o c.npy\n"
        "  tensorctl run argmax model.safetensors:embeddings.weight axis=-1 --device cuda:0\n"
        "  tensorctl run mul 'f32:[[1,2],[3,4]]' 2.5 --dry-run\n"
        "  tensorctl run add x.npy @bias --keep y\n"
        "  tensorctl run gelu x.npy -o - | tensorctl run sum - axis=0 --json\n",
    .flags = td_job_flags,
    .min_words = 1,
    .max_words = SIZE_MAX,
    .run = run,
};
