#include "client/cli/fuzz/findings.h"

#include <inttypes.h>
#include <string.h>

#include "client/cli/fuzz/folder.h"
#include "client/cli/fuzz/listing.h"
#include "client/cli/fuzz/shrink.h"
#include "client/cli/terminal.h"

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

/* The finding matters more than its files, so the run goes on to its report. */
static void save_or_complain(const char *folder, const td_case *c, td_saved_paths *out_paths) {
  td_error err;
  if (td_folder_save(folder, c, out_paths, &err) == TD_OK) return;
  td_saved_paths_free(out_paths);
  fprintf(stderr, "tensorctl: program %" PRIu64 " was not saved: ", c->index);
  td_put_text(stderr, err.text, 0);
  fputc('\n', stderr);
}

static void put_line(const char *label, const char *text) {
  printf("  %s", label);
  td_put_text(stdout, text, 0);
  putchar('\n');
}

static void show(const td_case *c, const td_verdict *verdict, case_size was,
                 const td_saved_paths *paths) {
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

static json_t *record(const td_case *c, const td_verdict *verdict, const td_saved_paths *paths) {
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
  td_saved_paths paths = {0};
  if (findings->folder) save_or_complain(findings->folder, &labelled, &paths);
  if (findings->prints) show(&labelled, &least, was, &paths);
  findings->records = td_json_push(findings->count ? findings->records : json_array(),
                                   record(&labelled, &least, &paths));
  findings->kinds[findings->count++] = kind;
  td_saved_paths_free(&paths);
  return findings->records ? TD_OK : td_out_of_memory(err, sizeof least);
}

void td_findings_free(td_findings *findings) { json_decref(findings->records); }
