/* put, get, move and rm. */
#include <stdlib.h>

#include "client/cli/result.h"
#include "client/cli/terminal.h"
#include "client/cli/transfer.h"

/* Every table of flags here begins with the timeout. */
enum { TIMEOUT, PUT_DEVICE = 1, PUT_DURABLE, PUT_SHARED, GET_OUTPUT = 1, GET_FORMAT, RM_FORCE = 1 };

typedef struct {
  const td_command_line *line;
  td_link link;
  tensord_ref tensor; /* The one that the first word names. */
  td_input input;
  td_sink sink;
  tensord_ref *all;
  td_error err;
} task;

static td_exit perform(const td_command_line *line, td_exit (*steps)(task *)) {
  task t = {.line = line};
  td_exit outcome = td_parse_name(line->words[0], &t.tensor.name, &t.err) == TD_OK
                        ? steps(&t)
                        : td_report_usage(line, &t.err);
  td_link_close(&t.link);
  td_input_free(&t.input);
  free(t.all);
  return outcome;
}

static td_exit put_steps(task *t) {
  const td_command_line *line = t->line;
  const char *device = line->flags[PUT_DEVICE];
  uint64_t flags = (line->flags[PUT_DURABLE] ? TENSORD_CALL_DURABLE : 0) |
                   (line->flags[PUT_SHARED] ? TENSORD_CALL_SHARED : 0);
  if (td_input_parse(line->words[1], &t->input, &t->err) != TD_OK ||
      td_input_make_typed(&t->input, &t->err) != TD_OK)
    return td_report_usage(line, &t->err);
  TD_STEP(td_link_open(line, TIMEOUT, 0, &t->link));
  tensord_info *info = NULL;
  tensord_error *error = NULL;
  if (t->input.kind == TD_WORD_RESIDENT) {
    tensord_call_options options = td_link_options(&t->link, device);
    options.flags = flags;
    error = tensord_copy(t->link.client, t->input.ref, t->tensor, &options, &info);
  } else {
    size_t room = 0;
    td_status status = td_input_open(&t->input, &room, &t->err);
    if (status != TD_OK) return td_report_failure(line, status, &t->err);
    TD_STEP(td_upload(&t->link, &t->input, t->tensor, device, flags, &info));
  }
  return td_show_stored(line, t->tensor.name, info, error);
}

static td_exit get_steps(task *t) {
  const td_command_line *line = t->line;
  if (td_sink_init(&t->sink, line->flags[GET_OUTPUT], line->flags[GET_FORMAT], td_wants_json(line),
                   &t->err) != TD_OK)
    return td_report_usage(line, &t->err);
  TD_STEP(td_link_open(line, TIMEOUT, 0, &t->link));
  return td_download(&t->link, t->tensor, &t->sink);
}

static td_exit move_steps(task *t) {
  const char *device = t->line->words[1];
  if (!*device) {
    td_error_set(&t->err, TD_REASON_BAD_REQUEST, "the device is empty");
    return td_report_usage(t->line, &t->err);
  }
  TD_STEP(td_link_open(t->line, TIMEOUT, 0, &t->link));
  tensord_call_options options = td_link_options(&t->link, NULL);
  tensord_info *info = NULL;
  tensord_error *error = tensord_move(t->link.client, t->tensor, device, &options, &info);
  return td_show_stored(t->line, t->tensor.name, info, error);
}

static td_exit rm_steps(task *t) {
  const td_command_line *line = t->line;
  size_t count = line->word_count;
  t->all = calloc(count, sizeof *t->all);
  if (!t->all)
    return td_report_failure(line, td_out_of_memory(&t->err, count * sizeof *t->all), &t->err);
  for (size_t i = 0; i < count; i++)
    if (td_parse_name(line->words[i], &t->all[i].name, &t->err) != TD_OK)
      return td_report_usage(line, &t->err);
  TD_STEP(td_link_open(line, TIMEOUT, 0, &t->link));
  tensord_call_options options = td_link_options(&t->link, NULL);
  if (line->flags[RM_FORCE]) options.flags = TENSORD_CALL_MISSING_OK;
  tensord_error *error = tensord_drop(t->link.client, t->all, count, &options);
  if (error) return td_report_error(line, error);
  if (!td_wants_json(line)) return TD_EXIT_DONE;
  json_t *names = json_array();
  for (size_t i = 0; i < count; i++) names = td_json_push(names, td_json_text(t->all[i].name));
  return td_put_json(json_pack("{s:o}", "removed", names));
}

static td_exit put(const td_command_line *line) { return perform(line, put_steps); }
static td_exit get(const td_command_line *line) { return perform(line, get_steps); }
static td_exit move(const td_command_line *line) { return perform(line, move_steps); }
static td_exit rm(const td_command_line *line) { return perform(line, rm_steps); }

const td_command td_put_command = {
    .name = "put",
    .arguments = "NAME INPUT",
    .summary = "Store a tensor in the daemon, where @NAME is then an input",
    .details = "\nIt replaces any tensor of that name, once all of it has arrived.\n" TD_INPUT_HELP,
    .examples =
        "  tensorctl put bias bias.npy\n"
        "  tensorctl put table model.safetensors:embeddings.weight --device cuda:0\n"
        "  tensorctl put emb emb.npy --durable --shared\n"
        "  tensorctl put backup @table --device cpu\n",
    .flags =
        (const td_flag[]){
            [TIMEOUT] = TD_TIMEOUT_FLAG,
            [PUT_DEVICE] = TD_DEVICE_FLAG,
            [PUT_DURABLE] =
                {"--durable",
                 .help = "Also keep it on the daemon's disk, so that it outlasts a restart"},
            [PUT_SHARED] = {"--shared", .help = "Let every tenant read it, as @OWNER/NAME"},
            {0}},
    .min_words = 2,
    .max_words = 2,
    .run = put,
};

const td_command td_get_command = {
    .name = "get",
    .arguments = "NAME",
    .summary = "Print or save a named tensor",
    .details = "",
    .examples =
        "  tensorctl get bias\n"
        "  tensorctl get table -o table.safetensors:weight\n",
    .flags = (const td_flag[]){[TIMEOUT] = TD_TIMEOUT_FLAG,
                               [GET_OUTPUT] = TD_OUTPUT_FLAG,
                               [GET_FORMAT] = TD_FORMAT_FLAG,
                               {0}},
    .min_words = 1,
    .max_words = 1,
    .run = get,
};

const td_command td_move_command = {
    .name = "move",
    .arguments = "NAME DEVICE",
    .summary = "Move a named tensor to another device",
    .details = "\nDEVICE is cpu, cuda:N, or cuda for any GPU.\n",
    .examples =
        "  tensorctl move table cuda:0\n"
        "  tensorctl move table cpu --json\n",
    .flags = (const td_flag[]){[TIMEOUT] = TD_TIMEOUT_FLAG, {0}},
    .min_words = 2,
    .max_words = 2,
    .run = move,
};

const td_command td_rm_command = {
    .name = "rm",
    .arguments = "NAME...",
    .summary = "Free named tensors",
    .details = "\nIf one of the names is unknown, none is freed.\n",
    .examples =
        "  tensorctl rm bias table\n"
        "  tensorctl rm -f scratch\n",
    .flags =
        (const td_flag[]){[TIMEOUT] = TD_TIMEOUT_FLAG,
                          [RM_FORCE] = {"--force", NULL, "Pass over unknown names", .alias = "-f"},
                          {0}},
    .min_words = 1,
    .max_words = SIZE_MAX,
    .run = rm,
};
