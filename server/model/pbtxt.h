/* Reads protobuf's text format with no schema, into a tree. Any thread may call. */
#ifndef TD_MODEL_PBTXT_H
#define TD_MODEL_PBTXT_H

#include "kernels/base/arena.h"
#include "kernels/base/status.h"

enum { TD_PBTXT_MAX_DEPTH = 32 };

/* A list gives one field for each of its items, so an empty one gives none. */
typedef struct td_pbtxt_field td_pbtxt_field;
struct td_pbtxt_field {
  const char *name;
  size_t line;
  enum { TD_PBTXT_BLOCK, TD_PBTXT_STRING, TD_PBTXT_WORD } kind;
  const char *text;            /* Of a string, in UTF-8; or of a word, which may be a number. */
  const td_pbtxt_field *first; /* In a block. */
  const td_pbtxt_field *next;
};

/* text is from td_text_file_read(). The tree lives in arena, and its root is a block. A message
 * begins with the line. */
TD_MUST_USE td_status td_pbtxt_parse(const char *text, td_arena *arena,
                                     const td_pbtxt_field **out_root, td_error *err);

/* Yields TD_INVALID_ARGUMENT, with the line of a field or of the reader before the message. */
#define td_pbtxt_fail(at, err, format, ...) \
  td_fail((err), TD_INVALID_ARGUMENT, "line %zu: " format, (at)->line, ##__VA_ARGS__)

/* Each of these refuses a field of another kind. */
TD_MUST_USE td_status td_pbtxt_block(const td_pbtxt_field *field, td_error *err);
TD_MUST_USE td_status td_pbtxt_string(const td_pbtxt_field *field, const char **out_text,
                                      td_error *err);
TD_MUST_USE td_status td_pbtxt_integer(const td_pbtxt_field *field, int64_t least, int64_t most,
                                       int64_t *out_value, td_error *err);
TD_MUST_USE td_status td_pbtxt_bool(const td_pbtxt_field *field, bool *out_value, td_error *err);

/* The first field of that name from this one on, or NULL. Takes NULL too. */
const td_pbtxt_field *td_pbtxt_find(const td_pbtxt_field *from, const char *name);

size_t td_pbtxt_count(const td_pbtxt_field *block, const char *name);

#endif
