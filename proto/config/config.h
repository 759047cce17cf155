/* Settings from a YAML file: a tree, and readers for its values.
 *
 * Every error is TD_INVALID_ARGUMENT, unless memory ran out, and begins with the file, the line and
 * the key: "mix.yaml:7: mix[1].weight: ". What a scalar means is up to its reader, so a name may be
 * `no` or `1.0`, and a number may be quoted. Aliases and merge keys (<<) are already expanded.
 * A tree is constant once it is read, and any thread may use it. */
#ifndef TD_CONFIG_CONFIG_H
#define TD_CONFIG_CONFIG_H

#include "kernels/base/arena.h"
#include "kernels/base/status.h"

/* The second and the third count each use of an alias anew. */
enum {
  TD_CONFIG_MAX_FILE_BYTES = 1 << 20,
  TD_CONFIG_MAX_TEXT_BYTES = 4 << 20,
  TD_CONFIG_MAX_NODES = 100000,
  TD_CONFIG_MAX_DEPTH = 32,
  TD_CONFIG_MAX_ANCHORS = 1024,
};

typedef enum { TD_CONFIG_NULL, TD_CONFIG_SCALAR, TD_CONFIG_LIST, TD_CONFIG_MAP } td_config_kind;

typedef struct td_config td_config;

struct td_config {
  td_config_kind kind;
  const char *text; /* Of a scalar. UTF-8 with no NUL, as a key is. */
  const char *key;  /* In a map. */
  size_t index;     /* In a list. */
  const char *file;
  size_t line; /* From 1. In a map, the key's. */
  const td_config *parent, *first, *next;
  size_t count; /* Of children. */
};

/* The tree lives in arena, and its root is a map. The text may be UTF-8, or UTF-16 with a byte
 * order mark. A path of "-" is standard input. */
TD_MUST_USE td_status td_config_read(const char *path, td_arena *arena, const td_config **out_root,
                                     td_error *err);
TD_MUST_USE td_status td_config_parse(const char *path, const void *bytes, size_t length,
                                      td_arena *arena, const td_config **out_root, td_error *err);

/* The bytes of a file that is no longer than a config file may be, with a NUL after them. */
TD_MUST_USE td_status td_config_read_bytes(const char *path, td_arena *arena,
                                           const char **out_bytes, size_t *out_length,
                                           td_error *err);

typedef struct {
  char text[400];
} td_config_place;

/* "mix.yaml:7: mix[1].weight", with no control character. */
td_config_place td_config_where(const td_config *node);

/* Puts the node's place in front of the message, if status is a failure. Returns status. */
static inline td_status td_config_blame(const td_config *node, td_status status, td_error *err) {
  if (status != TD_OK) td_error_prefix(err, "%s", td_config_where(node).text);
  return status;
}

#define td_config_fail(node, err, ...) \
  td_config_blame((node), td_fail((err), TD_INVALID_ARGUMENT, __VA_ARGS__), (err))

/* NULL if there is no such key, or map is NULL or no map. */
const td_config *td_config_get(const td_config *map, const char *key);

/* The rest take NULL for a key that was left out, and then succeed and leave the result alone.
 * Lists of names end with NULL. */

TD_MUST_USE td_status td_config_expect(const td_config *node, td_config_kind kind, td_error *err);

/* Wants a map with no other keys than these. The error suggests the nearest. */
TD_MUST_USE td_status td_config_keys(const td_config *node, const char *const *keys, td_error *err);

/* The same, but a key may have - for _. out_values[i] becomes the value of keys[i], or NULL. */
TD_MUST_USE td_status td_config_fields(const td_config *node, const char *const *keys,
                                       const td_config **out_values, td_error *err);

/* Refuses a file whose optional key `format` is later than latest. Call it before the keys are
 * checked, since a later format may have others. */
TD_MUST_USE td_status td_config_format(const td_config *root, int latest, td_error *err);

/* Wants a list of 1 to most items. */
TD_MUST_USE td_status td_config_list(const td_config *node, size_t most, td_error *err);

/* Refuses a map that has both keys. */
TD_MUST_USE td_status td_config_exclusive(const td_config *map, const char *one, const char *other,
                                          td_error *err);

/* Refuses empty text. */
TD_MUST_USE td_status td_config_text(const td_config *node, const char **out_text, td_error *err);

/* A relative path counts from the folder of the file. */
TD_MUST_USE td_status td_config_path(const td_config *node, td_arena *arena, const char **out_path,
                                     td_error *err);

/* These two ignore case. A bool is true, false, yes, no, on or off. */
TD_MUST_USE td_status td_config_choice(const td_config *node, const char *const *choices,
                                       int *out_index, td_error *err);
TD_MUST_USE td_status td_config_bool(const td_config *node, bool *out_value, td_error *err);

/* A finite number in decimal. */
TD_MUST_USE td_status td_config_number(const td_config *node, double *out_number, td_error *err);

/* As in units.h. */
TD_MUST_USE td_status td_config_count(const td_config *node, int64_t least, int64_t most,
                                      int64_t *out_count, td_error *err);
TD_MUST_USE td_status td_config_size(const td_config *node, size_t *out_bytes, td_error *err);
TD_MUST_USE td_status td_config_duration(const td_config *node, bool may_be_zero, int64_t *out_ns,
                                         td_error *err);

#endif
