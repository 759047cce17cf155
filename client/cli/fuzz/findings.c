#include "client/cli/fuzz/findings.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "client/cli/fuzz/listing.h"
#include "client/cli/fuzz/script.h"
#include "client/cli/fuzz/shrink.h"
#include "client/cli/terminal.h"
#include "proto/formats/output.h"

typedef struct {
  size_t nodes;
  int64_t elements; /* Of the inputs. */
} case_size;

static case_size size_of(const td_program *program) {
  case_size size = {program->node_count, 0};
  for (size_t i = 0; i < program->input_count; i++) {
    const td_operand *input = &program->inputs[i].operand;
    size.elements += input->weak ? 1 : td_shape_count(&input->type.shape);
  }
  return size;
}

static td_status write_case(const td_case *c, FILE *out, td_error *err) {
  (void)err;
  td_case_write(c, out);
  return TD_OK;
}

static td_status save(const char *path, const td_case *c,
                      td_status (*write)(const td_case *, FILE *, td_error *), td_error *err) {
  char *text = NULL;
  size_t length = 0;
  FILE *memory = open_memstream(&text, &length);
  if (!memory) return td_out_of_memory(err, BUFSIZ);
  td_status status = write(c, memory, err);
  bool complete = !ferror(memory);
  if ((fclose(memory) != 0 || !complete) && status == TD_OK) status = td_out_of_memory(err, length);
  td_output *output = NULL;
  if (status == TD_OK) status = td_output_open(path, &output, err);
  if (status == TD_OK) status = td_output_write(output, text, length, err);
  if (status == TD_OK) status = td_output_commit(output, err);
  td_output_close(output);
  free(text);
  return status;
}

typedef struct {
  td_text json, script;
} saved_paths;

static void name_file(const char *folder, const td_case *c, const char *suffix, td_text *out_path) {
  td_text_printf(out_path, "%s%sseed%" PRIu64 "-program%" PRIu64 "-", folder,
                 folder[strlen(folder) - 1] == '/' ? "" : "/", c->seed, c->index);
  for (const char *at = c->device; *at; at++)
    if (isalnum((unsigned char)*at)) td_text_append(out_path, at, 1);
  td_text_printf(out_path, "%s", suffix);
}

static td_status save_both(const char *folder, const td_case *c, saved_paths *out_paths,
                           td_error *err) {
  if (mkdir(folder, 0777) != 0 && errno != EEXIST)
    return td_fail(err, TD_FAILED_PRECONDITION, "cannot make the folder %s: %s", folder,
                   strerror(errno));
  name_file(folder, c, ".json", &out_paths->json);
  name_file(folder, c, ".py", &out_paths->script);
  if (out_paths->json.failed || out_paths->script.failed)
    return td_out_of_memory(err, strlen(folder));
  TD_TRY(save(out_paths->json.data, c, write_case, err));
  return save(out_paths->script.data, c, td_case_write_script, err);
}

static void put_line(const char *label, const char *text) {
  printf("  %s", label);
  td_put_text(stdout, text, 0);
  putchar('\n');
}

static void show(const td_case *c, const td_verdict *verdict, case_size was,
                 const saved_paths *paths) {
  printf("FAILED on ");
  td_put_text(stdout, c->device, 0);
  printf(": %s, in program %" PRIu64 " of seed %" PRIu64 "\n", td_verdict_name(verdict->kind),
         c->index, c->seed);
  put_line("", verdict->why.text);
  case_size now = size_of(&c->program);
  if (now.nodes != was.nodes || now.elements != was.elements)
    printf("  Shrunk from %zu node%s and %" PRId64 " input element%s to:\n", was.nodes,
           was.nodes == 1 ? "" : "s", was.elements, was.elements == 1 ? "" : "s");
  td_list_program(&c->program, "    ", stdout);
  if (paths->json.data) {
    put_line("Replay: tensorctl fuzz --replay ", paths->json.data);
    put_line("Beside NumPy: python ", paths->script.data);
  }
  putchar('\n');
  fflush(stdout);
}

static json_t *text_or_null(const char *text) { return text ? td_json_text(text) : json_null(); }

static json_t *record(const td_case *c, const td_verdict *verdict, const saved_paths *paths) {
  case_size size = size_of(&c->program);
  return json_pack("{s:I,s:o,s:s,s:s?,s:o,s:I,s:I,s:o,s:o,s:i}", "program", (json_int_t)c->index,
                   "device", td_json_text(c->device), "kind", td_verdict_name(verdict->kind), "op",
                   verdict->op ? verdict->op->name : NULL, "message",
                   td_json_text(verdict->why.text), "nodes", (json_int_t)size.nodes, "elements",
                   (json_int_t)size.elements, "case", text_or_null(paths->json.data), "script",
                   text_or_null(paths->script.data), "count", 1);
}

/* A daemon that is gone takes every program in flight with it, and any of them may be the cause. */
static bool is_alike(const td_failure_kind *a, const td_failure_kind *b) {
  return a->verdict == b->verdict && a->verdict != TD_VERDICT_NO_ANSWER && a->op == b->op &&
         !strcmp(a->device, b->device) && !strcmp(a->flaw, b->flaw);
}

static bool count_if_known(td_findings *findings, const td_failure_kind *kind) {
  for (size_t i = 0; i < findings->count; i++) {
    if (!is_alike(&findings->kinds[i], kind)) continue;
    json_t *count = json_object_get(json_array_get(findings->records, i), "count");
    json_integer_set(count, json_integer_value(count) + 1);
    return true;
  }
  return false;
}

td_status td_findings_add(td_findings *findings, const td_target *target, td_case *c,
                          const td_verdict *verdict, td_error *err) {
  td_failure_kind kind = {verdict->kind, target->device, verdict->op, ""};
  if (c->error.flaw) snprintf(kind.flaw, sizeof kind.flaw, "%s", c->error.flaw);
  findings->failures++;
  if (count_if_known(findings, &kind) || findings->count == TD_MAX_FINDINGS) return TD_OK;

  case_size was = size_of(&c->program);
  td_verdict least = *verdict;
  if (findings->shrinks && verdict->kind != TD_VERDICT_NO_ANSWER)
    td_shrink(target, findings->stop, c, &least);
  td_case labelled = *c;
  labelled.device = target->device;
  labelled.note = least.why.text;
  saved_paths paths = {0}, none = {0};
  td_status status = findings->folder ? save_both(findings->folder, &labelled, &paths, err) : TD_OK;
  const saved_paths *saved = status == TD_OK ? &paths : &none;
  if (findings->prints) show(&labelled, &least, was, saved);
  findings->records = td_json_push(findings->count ? findings->records : json_array(),
                                   record(&labelled, &least, saved));
  findings->kinds[findings->count++] = kind;
  td_text_free(&paths.json);
  td_text_free(&paths.script);
  return findings->records ? status : td_out_of_memory(err, sizeof least);
}

void td_findings_free(td_findings *findings) { json_decref(findings->records); }
