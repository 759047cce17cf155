#include "server/api/reflection.h"

#include "grpc/reflection/v1/reflection.pb-c.h"
#include "kernels/base/text.h"
#include "server/api/message.h"
#include "server/api/small_method.h"

/* The two versions differ in name alone. */
typedef Grpc__Reflection__V1__ServerReflectionRequest question;
typedef Grpc__Reflection__V1__ServerReflectionResponse answer;
typedef Grpc__Reflection__V1__ServiceResponse service;
#define ASKS(what) GRPC__REFLECTION__V1__SERVER_REFLECTION_REQUEST__MESSAGE_REQUEST_##what
#define GIVES(what) GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__MESSAGE_RESPONSE_##what

/* Room for whichever part the answer has. */
typedef union {
  Grpc__Reflection__V1__FileDescriptorResponse file;
  Grpc__Reflection__V1__ExtensionNumberResponse extensions;
  Grpc__Reflection__V1__ListServiceResponse services;
  Grpc__Reflection__V1__ErrorResponse error;
} answer_part;

static td_status not_found(const char *what, const char *name, td_error *err) {
  return td_fail(err, TD_NOT_FOUND, "there is no %s %s", what, td_quote(name).text);
}

static td_status list_services(td_rpc *rpc, answer *out, answer_part *part, td_error *err) {
  const td_catalog *catalog = td_rpc_context(rpc);
  size_t count = 0;
  while (td_catalog_service(catalog, count)) count++;
  service **list = td_new_messages(td_rpc_arena(rpc),
                                   &grpc__reflection__v1__service_response__descriptor, count);
  if (!list) return td_out_of_memory(err, count * sizeof(service));
  for (size_t i = 0; i < count; i++) list[i]->name = (char *)td_catalog_service(catalog, i);
  grpc__reflection__v1__list_service_response__init(&part->services);
  part->services.service = list;
  part->services.n_service = count;
  out->message_response_case = GIVES(LIST_SERVICES_RESPONSE);
  out->list_services_response = &part->services;
  return TD_OK;
}

static td_status give_file(ProtobufCBinaryData *file, answer *out, answer_part *part) {
  grpc__reflection__v1__file_descriptor_response__init(&part->file);
  part->file.file_descriptor_proto = file;
  part->file.n_file_descriptor_proto = 1;
  out->message_response_case = GIVES(FILE_DESCRIPTOR_RESPONSE);
  out->file_descriptor_response = &part->file;
  return TD_OK;
}

static td_status look_up(td_rpc *rpc, const question *in, answer *out, answer_part *part,
                         td_error *err) {
  const td_catalog *catalog = td_rpc_context(rpc);
  ProtobufCBinaryData *file;
  switch (in->message_request_case) {
    case ASKS(LIST_SERVICES): return list_services(rpc, out, part, err);
    case ASKS(FILE_BY_FILENAME):
      file = td_catalog_file(catalog, in->file_by_filename);
      return file ? give_file(file, out, part) : not_found("file", in->file_by_filename, err);
    case ASKS(FILE_CONTAINING_SYMBOL):
      file = td_catalog_file_with(catalog, in->file_containing_symbol);
      return file ? give_file(file, out, part)
                  : not_found("symbol", in->file_containing_symbol, err);
    case ASKS(FILE_CONTAINING_EXTENSION):
      return not_found("extension of", in->file_containing_extension->containing_type, err);
    case ASKS(ALL_EXTENSION_NUMBERS_OF_TYPE):
      if (!td_catalog_file_with(catalog, in->all_extension_numbers_of_type))
        return not_found("type", in->all_extension_numbers_of_type, err);
      grpc__reflection__v1__extension_number_response__init(&part->extensions);
      part->extensions.base_type_name = in->all_extension_numbers_of_type;
      out->message_response_case = GIVES(ALL_EXTENSION_NUMBERS_RESPONSE);
      out->all_extension_numbers_response = &part->extensions;
      return TD_OK;
    default: return td_refuse(err, UNIMPLEMENTED, "the request asks for nothing that is known");
  }
}

/* A failed look-up is an answer too, and the stream goes on. */
static void answer_question(td_rpc *rpc, const ProtobufCMessage *request) {
  question *in = (question *)request;
  answer out = GRPC__REFLECTION__V1__SERVER_REFLECTION_RESPONSE__INIT;
  out.valid_host = in->host;
  out.original_request = in;
  answer_part part;
  td_error err;
  td_status status = look_up(rpc, in, &out, &part, &err);
  if (status != TD_OK) {
    grpc__reflection__v1__error_response__init(&part.error);
    part.error.error_code = (int32_t)status;
    part.error.error_message = err.text;
    out.message_response_case = GIVES(ERROR_RESPONSE);
    out.error_response = &part.error;
  }
  status = td_rpc_send(rpc, &out.base, NULL, &err);
  if (status != TD_OK) td_rpc_finish(rpc, status, &err);
}

void td_reflection_serve(td_rpc_server *server, td_catalog *catalog) {
  static const char *const paths[] = {
      "/grpc.reflection.v1.ServerReflection/ServerReflectionInfo",
      "/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo",
  };
  for (size_t i = 0; i < TD_COUNTOF(paths); i++) {
    td_rpc_method method =
        td_small_method(paths[i], &grpc__reflection__v1__server_reflection_request__descriptor,
                        answer_question, catalog);
    method.rules.skip_unknown = true;
    method.streams_requests = method.may_idle = true;
    /* The next question waits until this answer has left, so a client that never reads holds one
     * answer. On a cancelled call that read fails, which ends it. */
    method.sent = td_rpc_read;
    td_rpc_server_add(server, &method);
  }
}
