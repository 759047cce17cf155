#include "client/cli/fuzz/case.h"

#include <string.h>

/* Once memory has run out, copies are NULL and failed is set. */
typedef struct {
  td_arena *arena;
  bool failed;
} copier;

void td_case_init(td_case *out_case) {
  *out_case = (td_case){0};
  td_arena_init(&out_case->arena, NULL, 0, SIZE_MAX);
}

void td_case_free(td_case *c) {
  td_arena_free(&c->arena);
  td_case_init(c);
}

static void *copy(copier *to, const void *items, size_t count, size_t item_bytes) {
  void *copied = td_arena_alloc(to->arena, count, item_bytes);
  if (copied && items) memcpy(copied, items, count * item_bytes);
  to->failed |= !copied;
  return copied;
}

#define COPY(to, items, count) copy((to), (items), (count), sizeof *(items))

static const char *copy_text(copier *to, const char *text) {
  return text ? COPY(to, text, strlen(text) + 1) : NULL;
}

static void copy_parts(copier *to, td_node *node) {
  node->op = copy_text(to, node->op);
  node->inputs = COPY(to, node->inputs, node->input_count);
  td_attr *attrs = COPY(to, node->attrs, node->attr_count);
  node->attrs = attrs;
  for (td_attr *attr = attrs; attrs && attr < attrs + node->attr_count; attr++) {
    attr->name = copy_text(to, attr->name);
    attr->string = attr->form == TD_VALUE_STRING ? copy_text(to, attr->string) : NULL;
    attr->list = attr->form == TD_VALUE_LIST ? COPY(to, attr->list, attr->list_count) : NULL;
  }
}

td_status td_case_copy(const td_case *from, td_case *out_case, td_error *err) {
  *out_case = *from;
  td_arena_init(&out_case->arena, NULL, 0, SIZE_MAX);
  copier to = {.arena = &out_case->arena};
  td_program *program = &out_case->program;

  td_program_input *inputs = COPY(&to, program->inputs, program->input_count);
  for (size_t i = 0; inputs && i < program->input_count; i++) {
    td_operand *operand = &inputs[i].operand;
    operand->constant =
        operand->weak ? NULL : copy(&to, operand->constant, td_type_bytes(&operand->type), 1);
  }
  td_node *nodes = COPY(&to, program->nodes, program->node_count);
  for (size_t i = 0; nodes && i < program->node_count; i++) copy_parts(&to, &nodes[i]);
  program->inputs = inputs;
  program->nodes = nodes;
  program->outputs = COPY(&to, program->outputs, program->output_count);

  out_case->error.flaw = copy_text(&to, from->error.flaw);
  out_case->error.mention = copy_text(&to, from->error.mention);
  out_case->device = copy_text(&to, from->device);
  out_case->note = copy_text(&to, from->note);
  if (!to.failed) return TD_OK;
  td_case_free(out_case);
  return td_refuse(err, OUT_OF_MEMORY, "out of memory for a copy of the case");
}
