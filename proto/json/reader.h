/* Reads JSON as it goes, and builds no tree. Jansson's would take some 40 bytes for each element of
 * a tensor, and holds neither a uint64 nor NaN. A failure is MALFORMED and gives the line and the
 * column. `what` names the value for that message. One thread at a time may use a reader. */
#ifndef TD_JSON_READER_H
#define TD_JSON_READER_H

#include "kernels/base/arena.h"
#include "proto/json/decimal.h"

enum { TD_JSON_MAX_DEPTH = 64, TD_JSON_MAX_STRING = 65536 };

/* A plain value: a copy of it remembers a place. */
typedef struct {
  const char *start, *at, *end;
  int depth;
  td_arena *arena; /* For strings. */
  td_error *err;
} td_json;

/* The text needs no NUL, and may start with a byte order mark. */
TD_MUST_USE td_status td_json_open(td_json *json, const char *text, size_t bytes, td_arena *arena,
                                   td_error *err);

/* Refuses anything that is left. */
TD_MUST_USE td_status td_json_close(td_json *json);

/* Moves to the next character that is not a space, and gives it. 0 at the end. */
static inline char td_json_peek(td_json *json) {
  for (; json->at < json->end; json->at++) {
    char c = *json->at;
    if (c > ' ' || (c != ' ' && c != '\n' && c != '\r' && c != '\t')) return c;
  }
  return 0;
}

/* Moves past the word, such as "true", if it comes next. */
bool td_json_take(td_json *json, const char *word);

/* Fails with "WHAT must be EXPECTED", and says what is there instead. */
TD_MUST_USE td_status td_json_refuse(td_json *json, const char *what, const char *expected);

/* Reads one value. key is NULL in a list, and a very long one is cut short. */
typedef td_status td_json_visitor(td_json *json, const char *key, void *context);

typedef struct {
  const char *key; /* NULL in the last row, which takes all other keys. */
  td_json_visitor *read;
} td_json_field;

/* A key that has a row may come once, and counts as absent if its value is null. */
TD_MUST_USE td_status td_json_object(td_json *json, const char *what, const td_json_field *fields,
                                     void *context);
TD_MUST_USE td_status td_json_list(td_json *json, const char *what, td_json_visitor *read,
                                   void *context);

/* Checks any value, and keeps nothing. */
td_json_visitor td_json_skip;

/* It is UTF-8 with no NUL, and lies in the arena. */
TD_MUST_USE td_status td_json_string(td_json *json, const char *what, const char **out_text);

TD_MUST_USE td_status td_json_number(td_json *json, const char *what, td_decimal *out_number);

#endif
