#include <stdlib.h>
#include <string.h>

#include "client/cli/connect.h"
#include "client/cli/interrupt.h"
#include "client/cli/models/outputs.h"
#include "client/cli/models/ports.h"
#include "client/cli/result.h"
#include "client/cli/terminal.h"

enum { MODEL_VERSION, ONLY, OUTPUT, FORMAT, TIMEOUT };

static const td_flag flags[] = {
    [MODEL_VERSION] = TD_MODEL_VERSION_FLAG,
    [ONLY] = {"--only", "NAME", "Ask for this output, and not for all; repeatable",
              .accumulates = true, .in_lines = true},
    [OUTPUT] = TD_OUTPUT_FLAG,
    [FORMAT] = TD_FORMAT_FLAG,
    [TIMEOUT] = TD_TIMEOUT_FLAG,
    {0},
};

typedef struct {
  const td_command_line *line;
  td_link link;
  td_sink sink;
  tensord_info *metadata;
  td_input *inputs; /* By the model's inputs. One that is not given has no word. */
  size_t input_count;
  tensord_request *request;
  tensord_reply *reply;
  td_error err;
} inference;

static td_exit check(inference *work, td_status status) {
  return status == TD_OK ? TD_EXIT_DONE : td_report_failure(work->line, status, &work->err);
}

static td_exit check_call(inference *work, tensord_error *error) {
  td_interrupt_yield();
  return error ? td_report_error(work->line, error) : TD_EXIT_DONE;
}

/* A word is NAME=INPUT, or the model's only input. A file's name may have = in it too. */
static td_status place_word(inference *work, const char *word, size_t *out_index,
                            const char **out_value, td_error *err) {
  const char *equals = strchr(word, '=');
  char *name = equals ? strndup(word, (size_t)(equals - word)) : NULL;
  if (equals && !name) return td_out_of_memory(err, strlen(word));
  td_status status = name ? td_port_find(work->metadata, "inputs", name, out_index, err)
                          : td_fail(err, TD_INVALID_ARGUMENT,
                                    "the model has %zu inputs, so each needs its name: NAME=%s",
                                    work->input_count, td_quote(word).text);
  free(name);
  *out_value = status == TD_OK ? equals + 1 : word;
  if (status == TD_OK || work->input_count != 1 || (equals && !td_names_a_file(word)))
    return status;
  *out_index = 0;
  return TD_OK;
}

/* The protocol has no resident tensors, so one makes a round trip. */
static td_exit fetch(inference *work, td_input *input) {
  tensord_client *client = work->link.client;
  tensord_call_options options = td_link_options(&work->link, NULL);
  tensord_info *info;
  /* A handle keeps the value, if the name is replaced between the two calls. */
  tensord_ref held = {.handle = tensord_new_handle()};
  TD_STEP(check_call(work, tensord_copy(client, input->ref, held, &options, &info)));
  td_status status = td_resident_type(info, &input->tensor.type, &work->err);
  tensord_info_free(info);
  TD_STEP(check(work, status));
  size_t bytes = td_type_bytes(&input->tensor.type);
  if (!(input->tensor.data = malloc(bytes + 1)))
    return check(work, td_out_of_memory(&work->err, bytes));
  options = td_link_options(&work->link, NULL);
  return check_call(work, tensord_get(client, held, input->tensor.data, bytes, &options, NULL));
}

static td_exit add_input(inference *work, const char *word) {
  size_t index = 0;
  const char *value = word;
  TD_STEP(check(work, place_word(work, word, &index, &value, &work->err)));
  td_cli_port port = td_port_at(work->metadata, "inputs", index);
  td_input *input = &work->inputs[index];
  if (input->word) {
    td_error_set(&work->err, TD_REASON_BAD_REQUEST, "input %s is given twice",
                 td_quote(port.name).text);
    return td_report_usage(work->line, &work->err);
  }
  TD_STEP(check(work, td_port_read_input(&port, value, input, &work->err)));
  if (input->kind == TD_WORD_RESIDENT) TD_STEP(fetch(work, input));
  td_add_named_input(work->request, port.name, &input->tensor);
  return TD_EXIT_DONE;
}

/* Returns how many the reply will have. */
static size_t ask_for_outputs(inference *work) {
  size_t count = 0;
  for (char *rest = work->line->flags[ONLY], *name; (name = strsep(&rest, "\n")); count++)
    tensord_request_add_named_output(work->request, name);
  return count ? count : tensord_info_count(work->metadata, "outputs");
}

static td_exit perform(inference *work) {
  const td_command_line *line = work->line;
  const char *model = line->words[0], *version = line->flags[MODEL_VERSION];
  const char *output = line->flags[OUTPUT];
  td_error *err = &work->err;
  if (td_sink_init(&work->sink, output, line->flags[FORMAT], td_wants_json(line), err) != TD_OK)
    return td_report_usage(line, err);
  TD_STEP(td_link_open(line, TIMEOUT, 0, &work->link));
  tensord_client *client = work->link.client;
  tensord_call_options options = td_link_options(&work->link, NULL);
  TD_STEP(
      check_call(work, tensord_model_metadata(client, model, version, &options, &work->metadata)));

  size_t count = tensord_info_count(work->metadata, "inputs");
  if (!(work->inputs = calloc(count + 1, sizeof *work->inputs)))
    return check(work, td_out_of_memory(err, count * sizeof *work->inputs));
  work->input_count = count;
  work->request = tensord_request_new_inference(model, version);
  size_t outputs = ask_for_outputs(work);
  if (outputs && td_check_output_count(&work->sink, outputs, err) != TD_OK)
    return td_report_usage(line, err);
  for (size_t i = 1; i < line->word_count; i++) TD_STEP(add_input(work, line->words[i]));

  options = td_link_options(&work->link, NULL);
  TD_STEP(check_call(work, tensord_call(client, work->request, &options, &work->reply)));
  const char *key = output ? strstr(output, ".safetensors:") : NULL;
  bool keyed = key && key[strlen(".safetensors:")];
  return td_deliver_outputs(line, model, work->reply, &work->sink, keyed);
}

static td_exit run(const td_command_line *line) {
  inference work = {.line = line};
  td_exit outcome = perform(&work);
  td_sink_reset(&work.sink);
  td_link_close(&work.link);
  tensord_reply_free(work.reply);
  tensord_request_free(work.request);
  for (size_t i = 0; i < work.input_count; i++) td_input_free(&work.inputs[i]);
  free(work.inputs);
  tensord_info_free(work.metadata);
  return outcome;
}

const td_command td_infer_command = {
    .name = "infer",
    .arguments = "MODEL [NAME=INPUT]...",
    .summary = "Call a model, and print or save its outputs",
    .details = TD_INPUT_HELP
    "A number, or a list with no dtype, takes the dtype that the model wants.\n"
    "A model's only input needs no name. A .safetensors file takes all of the outputs.\n",
    .examples =
        "  tensorctl infer resnet18 image.npy -o logits.npy\n"
        "  tensorctl infer gpt2 'input_ids=[[15496,995]]' 'attention_mask=[[1,1]]' --only logits\n"
        "  tensorctl infer ranker q=batch.npz:q d=batch.npz:d -o out.safetensors\n",
    .flags = flags,
    .min_words = 1,
    .max_words = SIZE_MAX,
    .run = run,
};
