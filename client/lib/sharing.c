#include "client/lib/sharing.h"

#include "client/lib/error.h"
#include "client/lib/reply.h"

static bool is_large(const Tensord__V1__Operand *operand) {
  return operand->value_case == TENSORD__V1__OPERAND__VALUE_TENSOR &&
         operand->tensor->data.len >= TD_SHARED_MIN_BYTES;
}

static bool prepare_inputs(td_sharing *sharing, Tensord__V1__Operand ***inputs, size_t count,
                           td_arena *arena) {
  size_t large = 0;
  for (size_t i = 0; i < count; i++) large += is_large((*inputs)[i]);
  if (!large) return true;
  Tensord__V1__Operand **list = TD_ARENA_NEW(arena, Tensord__V1__Operand *, count);
  Tensord__V1__Operand *copy = TD_ARENA_NEW(arena, Tensord__V1__Operand, large);
  sharing->inputs = TD_ARENA_NEW(arena, td_shared_input, large);
  if (!list || !copy || !sharing->inputs) return false;
  for (size_t i = 0; i < count; i++) {
    list[i] = (*inputs)[i];
    if (!is_large(list[i])) continue;
    td_shared_input *input = &sharing->inputs[sharing->input_count++];
    *input =
        (td_shared_input){*list[i]->tensor, list[i]->tensor->data, TENSORD__V1__SHARED_BYTES__INIT};
    *copy = *list[i];
    copy->tensor = &input->tensor;
    list[i] = copy++;
  }
  *inputs = list;
  return true;
}

bool td_sharing_prepare(td_sharing *sharing, ProtobufCMessage *message, td_arena *arena) {
  Tensord__V1__CallRequest *call = (Tensord__V1__CallRequest *)message;
  Tensord__V1__RunRequest *run = (Tensord__V1__RunRequest *)message;
  bool is_call = message->descriptor == &tensord__v1__call_request__descriptor;
  size_t count = is_call ? 1 : run->n_outputs;
  sharing->outputs = TD_ARENA_NEW(arena, td_shared_output, count);
  if (!sharing->outputs) return false;
  for (size_t i = 0; i < count; i++) {
    if (is_call ? call->keep : run->outputs[i]->keep) continue;
    sharing->outputs[i].into = is_call ? &call->into : &run->outputs[i]->into;
    sharing->output_count = count; /* It stays 0 if all are kept. */
  }
  return is_call ? prepare_inputs(sharing, &call->inputs, call->n_inputs, arena)
                 : prepare_inputs(sharing, &run->inputs, run->n_inputs, arena);
}

/* Gives the place the next offset of a block, and returns the end of it. */
static size_t append(Tensord__V1__SharedBytes *place, size_t end) {
  place->offset = end;
  return td_add_saturating(td_add_saturating(end, place->length),
                           -place->length % TD_SHARED_ALIGNMENT);
}

static void point_at_place(td_sharing *sharing, td_shared_input *input) {
  input->tensor.shared = &input->place;
  input->tensor.data = (ProtobufCBinaryData){0};
  sharing->bytes += input->place.length;
}

void td_share_inputs(td_sharing *sharing, td_pool *pool) {
  size_t end = 0;
  for (size_t i = 0; i < sharing->input_count; i++) {
    td_shared_input *input = &sharing->inputs[i];
    input->place.length = input->elements.len;
    if (td_pool_find(pool, input->elements.data, input->elements.len, &input->place))
      point_at_place(sharing, input);
    else
      end = append(&input->place, end);
  }
  char *data;
  uint64_t region;
  if (!end || !(sharing->input_block = td_pool_borrow(pool, end, &data, &region))) return;
  for (size_t i = 0; i < sharing->input_count; i++) {
    td_shared_input *input = &sharing->inputs[i];
    if (input->tensor.shared) continue;
    td_copy_in_parallel(data + input->place.offset, input->elements.data, input->elements.len);
    input->place.region = region;
    point_at_place(sharing, input);
  }
}

void td_share_outputs(td_sharing *sharing, td_pool *pool) {
  size_t end = 0;
  for (size_t i = 0; i < sharing->output_count; i++) {
    td_shared_output *output = &sharing->outputs[i];
    tensord__v1__shared_bytes__init(&output->place);
    output->place.length = output->wanted;
    end = append(&output->place, end);
  }
  uint64_t region = 0;
  if (end) sharing->output_block = td_pool_borrow(pool, end, &sharing->output_data, &region);
  for (size_t i = 0; i < sharing->output_count; i++) {
    td_shared_output *output = &sharing->outputs[i];
    if (!sharing->output_block) output->place.length = 0;
    if (!output->place.length) continue;
    output->place.region = region;
    *output->into = &output->place;
    sharing->bytes += output->place.length;
  }
}

void td_share_planned_outputs(td_sharing *sharing, td_pool *pool, const tensord_reply *plan) {
  for (size_t i = 0; i < TD_MIN(sharing->output_count, plan->output_count); i++) {
    size_t bytes = td_reply_output_size(plan, i);
    sharing->outputs[i].wanted =
        sharing->outputs[i].into && bytes >= TD_SHARED_MIN_BYTES ? bytes : 0;
  }
  td_share_outputs(sharing, pool);
}

void td_sharing_hand_over(td_sharing *sharing, tensord_reply *reply) {
  for (size_t i = 0; i < TD_MIN(sharing->output_count, reply->output_count); i++) {
    const Tensord__V1__SharedBytes *place = &sharing->outputs[i].place;
    /* The dry run may have given a bound, or a name may have had a larger tensor then. */
    if (place->length)
      td_reply_place_output(reply, i, sharing->output_data + place->offset,
                            TD_MIN(place->length, td_reply_output_size(reply, i)));
  }
  reply->block = sharing->output_block;
  sharing->output_block = NULL;
}

void td_sharing_end(td_sharing *sharing, bool succeeded) {
  for (size_t i = 0; i < sharing->input_count; i++) {
    sharing->inputs[i].tensor.shared = NULL;
    sharing->inputs[i].tensor.data = sharing->inputs[i].elements;
  }
  for (size_t i = 0; i < sharing->output_count; i++) {
    sharing->outputs[i].place.length = 0;
    if (sharing->outputs[i].into) *sharing->outputs[i].into = NULL;
  }
  td_block_return(sharing->input_block, succeeded);
  td_block_return(sharing->output_block, succeeded);
  sharing->input_block = sharing->output_block = NULL;
  sharing->bytes = 0;
}

bool td_worth_sending_inline(td_pool *pool, const tensord_error *error) {
  if (td_error_is(error, TD_REASON_OUT_OF_MEMORY)) {
    td_pool_trim(pool);
    return true;
  }
  return td_error_is(error, TD_REASON_BAD_REQUEST) || td_error_is(error, TD_REASON_NOT_FOUND) ||
         td_error_is(error, TD_REASON_SESSION_EXPIRED) || td_error_is(error, TD_REASON_TOO_LARGE);
}
