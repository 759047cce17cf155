/* A model's memory. */
#include "server/onnx/model.h"

#include <string.h>

#include "server/onnx/reader.h"

static bool may_take(void *owner, size_t bytes) {
  td_onnx_model *model = owner;
  model->refusal = model->memory.take(model->memory.owner, bytes, &model->refusal_text);
  if (model->refusal == TD_OK) model->charged += bytes;
  return model->refusal == TD_OK;
}

void td_onnx_init(td_onnx_model *model, const td_onnx_memory *memory) {
  *model = (td_onnx_model){.memory = *memory};
  td_arena_init(&model->arena, NULL, 0, SIZE_MAX);
  model->arena.may_take = may_take;
  model->arena.owner = model;
}

void td_onnx_free(td_onnx_model *model) {
  for (td_onnx_tensor *tensor = model->tensors; tensor; tensor = tensor->next)
    td_onnx_tensor_drop(tensor);
  td_arena_free(&model->arena);
  if (model->charged) model->memory.give_back(model->memory.owner, model->charged);
}

void *td_onnx_alloc(td_onnx_model *model, size_t count, size_t item_bytes) {
  return td_arena_alloc(&model->arena, count, item_bytes);
}

td_status td_onnx_no_memory(const td_onnx_model *model, td_error *err) {
  if (model->refusal == TD_OK) return td_refuse(err, OUT_OF_MEMORY, "out of memory for the graph");
  *err = model->refusal_text;
  return model->refusal;
}

void *td_onnx_append(td_onnx_model *model, void *items_pointer, size_t *count, size_t item_bytes) {
  char *items;
  memcpy(&items, items_pointer, sizeof items);
  /* A list is full when its count is a power of two. */
  if (!(*count & (*count - 1))) {
    char *grown = td_onnx_alloc(model, *count ? 2 * *count : 1, item_bytes);
    if (!grown) return NULL;
    if (*count) memcpy(grown, items, *count * item_bytes);
    items = grown;
    memcpy(items_pointer, &items, sizeof items);
  }
  return items + (*count)++ * item_bytes;
}

td_status td_onnx_tensor_new(td_onnx_model *model, const td_type *type, size_t bytes,
                             td_onnx_tensor **out_tensor, td_error *err) {
  td_onnx_tensor *tensor = *out_tensor = td_onnx_alloc(model, 1, sizeof *tensor);
  if (!tensor) return td_onnx_no_memory(model, err);
  *tensor = (td_onnx_tensor){.name = "", .type = *type, .next = model->tensors};
  model->tensors = tensor;
  if (!bytes) return TD_OK;
  const td_onnx_memory *memory = &model->memory;
  TD_TRY(memory->take(memory->owner, bytes, err));
  td_status status = td_host_pool_alloc(memory->pool, bytes, &tensor->buffer, err);
  if (status != TD_OK) {
    memory->give_back(memory->owner, bytes);
    return status;
  }
  tensor->buffer->refund = memory->give_back;
  tensor->buffer->owner = memory->owner;
  return TD_OK;
}

void td_onnx_tensor_drop(td_onnx_tensor *tensor) {
  td_buffer_release(tensor->buffer);
  tensor->buffer = NULL;
}
