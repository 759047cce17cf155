#include "server/api/resident.h"

#include <inttypes.h>

#include "server/api/small_method.h"
#include "server/engine/transfer.h"

td_status td_caller_read(td_rpc *rpc, const td_compute *compute, td_caller *out_caller,
                         td_error *err) {
  (void)compute;
  *out_caller = (td_caller){.tenant = td_rpc_tenant(rpc)};
  td_span header;
  if (!td_rpc_header(rpc, "tensord-session", &header)) return TD_OK;
  td_status status =
      td_session_id_parse((const char *)header.data, header.bytes, &out_caller->session, err);
  out_caller->has_session = status == TD_OK;
  if (status != TD_OK) td_error_prefix(err, "the tensord-session header");
  return status;
}

static td_status read_caller(td_rpc *rpc, td_error *err) {
  return td_caller_read(rpc, td_rpc_context(rpc), td_rpc_state(rpc), err);
}

td_rpc_method td_caller_method(const char *path, const ProtobufCMessageDescriptor *request_type,
                               void (*request)(td_rpc *, const ProtobufCMessage *),
                               td_compute *compute) {
  td_rpc_method method = td_small_method(path, request_type, request, compute);
  method.state_bytes = sizeof(td_caller);
  method.begin = read_caller;
  return method;
}

void td_answer(td_rpc *rpc, td_status status, const td_error *err, const ProtobufCMessage *reply) {
  if (status == TD_OK)
    td_rpc_reply(rpc, reply, NULL, 0);
  else
    td_rpc_finish(rpc, status, err);
}

td_status td_resident_acquire(const td_compute *compute, const td_caller *caller,
                              const Tensord__V1__Ref *ref, td_resident *out_tensor, td_error *err) {
  TD_TRY(td_store_acquire(compute->store, caller, td_ref_read(ref), out_tensor, err));
  td_status status = td_engine_check_memory(compute->engine, out_tensor->memory, err);
  if (status == TD_OK) return TD_OK;
  td_buffer_release(out_tensor->buffer);
  out_tensor->buffer = NULL;
  td_error_prefix(err, "%s", td_format_ref(td_ref_read(ref)).text);
  return status;
}

static td_status refuse_length(const Tensord__V1__SharedBytes *shared, const td_type *type,
                               td_error *err) {
  return td_fail(err, TD_INVALID_ARGUMENT, "%s needs %zu bytes of shared memory, and has %" PRIu64,
                 td_format_type(type).text, td_type_bytes(type), shared->length);
}

td_status td_shared_target(const td_compute *compute, const td_caller *caller,
                           const Tensord__V1__SharedBytes *shared, const td_type *type,
                           td_buffer **out_buffer, td_error *err) {
  *out_buffer = NULL;
  size_t bytes = td_type_bytes(type);
  if (shared->length < bytes) return refuse_length(shared, type, err);
  td_buffer *buffer;
  TD_TRY(td_region_acquire(compute->store, caller, shared->region, shared->offset, shared->length,
                           &buffer, err));
  buffer->bytes = bytes;
  if (bytes)
    *out_buffer = buffer;
  else
    td_buffer_release(buffer);
  return TD_OK;
}

td_status td_shared_source(const td_compute *compute, const td_caller *caller,
                           const Tensord__V1__SharedBytes *shared, const td_type *type,
                           td_buffer **out_buffer, td_error *err) {
  *out_buffer = NULL;
  if (shared->length != td_type_bytes(type)) return refuse_length(shared, type, err);
  return td_shared_target(compute, caller, shared, type, out_buffer, err);
}

td_status td_resident_qualify(const td_compute *compute, const td_caller *caller, td_ref keep,
                              bool durable, bool shared, td_resident *tensor, td_error *err) {
  if ((durable || shared) && !*keep.name)
    return td_fail(err, TD_INVALID_ARGUMENT, "a %s tensor needs a name in keep",
                   durable ? "durable" : "shared");
  tensor->shared = shared;
  if (!durable) return TD_OK;
  if (!compute->durable)
    return td_fail(err, TD_FAILED_PRECONDITION,
                   "%s cannot be durable: the daemon was started without --state-dir",
                   td_format_ref(keep).text);
  return td_durable_measure(compute->durable, caller->tenant, keep.name, tensor, err);
}

void td_resident_describe(const td_compute *compute, td_ref ref, const td_resident *tensor,
                          Tensord__V1__TensorInfo *out_info, Tensord__V1__Ref *out_ref) {
  const td_type *type = &tensor->type;
  tensord__v1__ref__init(out_ref);
  out_ref->handle = ref.handle;
  out_ref->name = (char *)ref.name;
  tensord__v1__tensor_info__init(out_info);
  out_info->ref = out_ref;
  out_info->dtype = (char *)td_dtype_name(type->dtype);
  out_info->shape = (int64_t *)type->shape.extents;
  out_info->n_shape = (size_t)type->shape.rank;
  bool loaded = tensor->memory != TD_ON_DISK_ONLY;
  out_info->device =
      (char *)(loaded ? td_engine_memory_name(compute->engine, tensor->memory) : "disk");
  out_info->durable = tensor->disk_bytes != 0;
  out_info->shared = tensor->shared;
  out_info->bytes = td_type_bytes(type);
}

void td_resident_reply(td_rpc *rpc, td_status status, const td_error *err, td_ref ref,
                       const td_resident *tensor) {
  Tensord__V1__TensorInfo info = TENSORD__V1__TENSOR_INFO__INIT;
  Tensord__V1__Ref ref_message;
  if (status == TD_OK) td_resident_describe(td_rpc_context(rpc), ref, tensor, &info, &ref_message);
  td_answer(rpc, status, err, &info.base);
}
