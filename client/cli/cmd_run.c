#include <stdlib.h>

#include "client/cli/attributes.h"
#include "client/cli/connect.h"
#include "client/cli/input.h"
#include "client/cli/result.h"
#include "client/cli/terminal.h"
#include "kernels/base/text.h"

enum { OUTPUT, FORMAT, DEVICE, DRY_RUN, REQUIRE, TIMEOUT, VERBOSE };

static const td_flag flags[] = {
    [OUTPUT] = {"--output", "FILE", "Write a .npy or .safetensors[:KEY] file; - is stdout",
                .alias = "-o"},
    [FORMAT] = {"--format", "FORMAT",
                .help = "npy or safetensors, if the file's name does not say"},
    [DEVICE] = {"--device", "DEVICE", .help = "cpu, cuda or cuda:N (the daemon's choice)"},
    [DRY_RUN] = {"--dry-run", .help = "Show the result's type and the plan, and compute nothing"},
    [REQUIRE] = {"--require", "CONTRACT", "Insist on deterministic, exact or max_ulp; repeatable",
                 .accumulates = true},
    [TIMEOUT] = {"--timeout", "TIME", .help = "Give up after this long, such as 2s (never)"},
    [VERBOSE] = {"--verbose", NULL, "Show the device and the times on stderr", .alias = "-v"},
    {0},
};

typedef struct {
  td_word_kind kind;
  td_scalar number;
  td_host_tensor tensor;
} argument;

typedef struct {
  argument *arguments; /* By word. The first is the op's name. */
  td_attributes attributes;
  td_destination destination;
  tensord_call_options options;
  tensord_request *request;
  tensord_client *client;
} job;

static td_status parse_word(const char *word, argument *out, td_attributes *attributes,
                            td_error *err) {
  out->kind = td_classify_word(word);
  if (out->kind == TD_WORD_ATTRIBUTE) return td_attributes_add(attributes, word, err);
  if (out->kind == TD_WORD_NUMBER) return td_parse_number(word, &out->number, err);
  if (out->kind != TD_WORD_LITERAL) return TD_OK;
  td_status status = td_parse_tensor(word, &out->tensor, err);
  if (status != TD_OK) td_error_prefix(err, "%s", td_quote(word).text);
  return status;
}

/* Everything that can be wrong usage, before any file is read. */
static td_status parse(const td_command_line *line, job *work, td_error *err) {
  int64_t timeout_ns = 0;
  TD_TRY(td_flag_duration(line, TIMEOUT, false, &timeout_ns, err));
  work->options = (tensord_call_options){.size = sizeof work->options,
                                         .timeout = (double)timeout_ns / 1e9,
                                         .device = line->flags[DEVICE],
                                         .require = line->flags[REQUIRE],
                                         .flags = line->flags[DRY_RUN] ? TENSORD_CALL_DRY_RUN : 0};
  TD_TRY(td_destination_parse(line->flags[OUTPUT], line->flags[FORMAT], &work->destination, err));
  for (size_t i = 1; i < line->word_count; i++)
    TD_TRY(parse_word(line->words[i], &work->arguments[i], &work->attributes, err));
  return TD_OK;
}

static td_status build_request(const td_command_line *line, job *work, td_error *err) {
  work->request = tensord_request_new(line->words[0]);
  for (size_t i = 1; i < line->word_count; i++) {
    argument *input = &work->arguments[i];
    if (input->kind == TD_WORD_RESIDENT)
      return td_fail(err, TD_UNIMPLEMENTED,
                     "%s: this version of tensord has no resident tensors; give a file",
                     td_quote(line->words[i]).text);
    if (input->kind == TD_WORD_FILE)
      TD_TRY(td_load_tensor(line->words[i], line->flags[DRY_RUN] != NULL, &input->tensor, err));
    if (input->kind == TD_WORD_NUMBER)
      td_add_number_input(work->request, input->number);
    else if (input->kind != TD_WORD_ATTRIBUTE)
      td_add_tensor_input(work->request, &input->tensor);
  }
  return td_attributes_apply(&work->attributes, work->request, err);
}

static void free_inputs(const td_command_line *line, job *work) {
  for (size_t i = 0; work->arguments && i < line->word_count; i++)
    free(work->arguments[i].tensor.data);
  free(work->arguments);
  work->arguments = NULL;
}

static td_exit perform(const td_command_line *line, job *work) {
  td_error err;
  work->arguments = calloc(line->word_count, sizeof *work->arguments);
  if (!work->arguments)
    return td_report_failure(line, td_out_of_memory(&err, sizeof *work->arguments), &err);
  if (parse(line, work, &err) != TD_OK) return td_report_usage(line, &err);
  td_exit outcome = td_connect(line, &work->client);
  if (outcome != TD_EXIT_DONE) return outcome;
  td_status status = build_request(line, work, &err);
  if (status != TD_OK) return td_report_failure(line, status, &err);

  tensord_reply *reply;
  tensord_error *error = tensord_call(work->client, work->request, &work->options, &reply);
  if (error) return td_report_error(line, error);
  free_inputs(line, work);
  if (line->flags[VERBOSE]) {
    td_put_text(stderr, tensord_reply_device(reply), 0);
    fprintf(stderr, ": queued %.1f us, ran %.1f us\n", (double)tensord_reply_queue_ns(reply) / 1e3,
            (double)tensord_reply_run_ns(reply) / 1e3);
  }
  outcome = line->flags[DRY_RUN] ? td_deliver_dry_run(line, reply)
                                 : td_deliver_result(line, reply, &work->destination);
  tensord_reply_free(reply);
  return outcome;
}

static td_exit run(const td_command_line *line) {
  job work = {0};
  td_attributes_init(&work.attributes);
  td_exit outcome = perform(line, &work);
  tensord_close(work.client);
  tensord_request_free(work.request);
  td_attributes_free(&work.attributes);
  free_inputs(line, &work);
  return outcome;
}

const td_command td_run_command = {
    .name = "run",
    .arguments = "OP INPUT... [KEY=VALUE]...",
    .summary = "Run one op, and print or save the result",
    .details =
        "\nAn input is one of:\n"
        "  a.npy  b.npz:KEY  c.safetensors:KEY   a file; - is stdin, and one tensor needs no key\n"
        "  2  -0.5  true  nan  -inf              a number, which takes the op's dtype\n"
        "  '[[1,2],[3,4]]'  'f32:[1,2]'  i8:3    a JSON list, with an optional dtype in front\n"
        "KEY=VALUE is an attribute: axis=-1  axis=0,2  'axis=[]'  keepdims=true  dtype=f64\n",
    .examples =
        "  tensorctl run add a.npy b.npy -o c.npy\n"
        "  tensorctl run argmax model.safetensors:embeddings.weight axis=-1 --device cuda:0\n"
        "  tensorctl run mul 'f32:[[1,2],[3,4]]' 2.5 --dry-run\n"
        "  tensorctl run gelu x.npy -o - | tensorctl run sum - axis=0 --json\n",
    .flags = flags,
    .min_words = 1,
    .max_words = SIZE_MAX,
    .run = run,
};
