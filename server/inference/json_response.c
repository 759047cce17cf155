#include "server/inference/json_response.h"

#include "proto/json/writer.h"
#include "server/inference/json_request.h"

/* The text is paid for, and checked against the limit, after each so many elements. */
enum { ELEMENTS_AT_ONCE = 4096 };

typedef struct {
  td_exchange *exchange;
  td_text *text;
  size_t paid, attached;
} writer;

static td_status pay(writer *w, td_error *err) {
  if (w->text->failed) return td_out_of_memory(err, w->text->capacity);
  TD_TRY(td_exchange_check_wanted(w->exchange, err));
  TD_TRY(td_exchange_check_reply(w->exchange, w->text->length + w->attached,
                                 "; as binary_data it is smaller", err));
  size_t owed = w->text->length - w->paid;
  if (owed < sizeof w->exchange->first_block) return TD_OK;
  w->paid += owed;
  return td_exchange_charge(w->exchange, owed, err);
}

static td_status write_numbers(writer *w, const td_infer_result *result, td_error *err) {
  td_dtype dtype = result->type.dtype;
  size_t size = td_dtype_size(dtype), count = result->bytes / size;
  for (size_t i = 0; i < count; i += ELEMENTS_AT_ONCE) {
    if (i) td_json_put(w->text, ",");
    td_json_put_elements(w->text, dtype, (const char *)result->data + i * size,
                         TD_MIN(count - i, (size_t)ELEMENTS_AT_ONCE));
    TD_TRY(pay(w, err));
  }
  return TD_OK;
}

static td_status write_texts(writer *w, const td_infer_result *result, td_error *err) {
  td_text one = {0};
  td_status status = TD_OK;
  uint32_t length;
  for (size_t at = 0; status == TD_OK && at < result->bytes; at += sizeof length + length) {
    const char *element = (const char *)result->data + at;
    memcpy(&length, element, sizeof length);
    one.length = 0;
    td_text_append(&one, element + sizeof length, length);
    if (at) td_json_put(w->text, ",");
    if (!one.failed) td_json_put_string(w->text, one.data);
    status = one.failed ? td_out_of_memory(err, length) : pay(w, err);
  }
  td_text_free(&one);
  return status;
}

static td_status write_output(writer *w, const td_infer_result *result, td_error *err) {
  td_text *text = w->text;
  td_json_put(text, "{\"name\":");
  td_json_put_string(text, result->name);
  td_json_put(text, ",\"datatype\":\"");
  td_json_put(text, td_result_datatype(result));
  td_json_put(text, "\",\"shape\":[");
  td_json_put_elements(text, TD_I64, result->type.shape.extents, (size_t)result->type.shape.rank);
  if (result->binary) {
    td_json_put(text, "],\"parameters\":{\"binary_data_size\":");
    td_json_put_elements(text, TD_U64, &(uint64_t){result->bytes}, 1);
    td_json_put(text, "}}");
    return TD_OK;
  }
  td_json_put(text, "],\"data\":[");
  TD_TRY(result->is_text ? write_texts(w, result, err) : write_numbers(w, result, err));
  td_json_put(text, "]}");
  return TD_OK;
}

td_status td_json_write_response(td_exchange *exchange, td_http_reply *reply, td_error *err) {
  td_span *attachments = TD_ARENA_NEW(&exchange->arena, td_span, exchange->result_count);
  if (!attachments) return td_out_of_memory(err, exchange->result_count * sizeof *attachments);
  reply->attachments = attachments;
  writer w = {exchange, .text = &reply->body};
  td_json_put(w.text, "{");
  if (exchange->request.id) {
    td_json_put(w.text, "\"id\":");
    td_json_put_string(w.text, exchange->request.id);
    td_json_put(w.text, ",");
  }
  td_json_put(w.text, "\"model_name\":");
  td_json_put_string(w.text, exchange->model->name);
  td_json_put(w.text, ",\"model_version\":");
  td_json_put_string(w.text, exchange->version);
  td_json_put(w.text, ",\"outputs\":[");
  for (size_t i = 0; i < exchange->result_count; i++) {
    const td_infer_result *result = &exchange->results[i];
    if (i) td_json_put(w.text, ",");
    TD_TRY(write_output(&w, result, err));
    if (!result->binary) continue;
    attachments[reply->attachment_count++] = (td_span){result->data, result->bytes};
    w.attached += result->bytes;
    reply->length_header = TD_JSON_LENGTH_HEADER;
    reply->content_type = "application/octet-stream";
  }
  td_json_put(w.text, "]}");
  return pay(&w, err);
}
