/* The arguments that give a command its inputs. */
#ifndef TD_CLI_INPUT_H
#define TD_CLI_INPUT_H

#include "client/cli/literal.h"
#include "client/include/tensord.h"
#include "proto/formats/tensor_file.h"

#define TD_INPUT_HELP                                                                         \
  "\nAn input is one of:\n"                                                                   \
  "  a.npy  b.npz:KEY  c.safetensors:KEY   a file; - is stdin, and one tensor needs no key\n" \
  "  @bias                                 a named tensor in the daemon\n"                    \
  "  2  -0.5  true  nan  -inf              a number\n"                                        \
  "  '[[1,2],[3,4]]'  'f32:[1,2]'  i8:3    a JSON list, with an optional dtype in front\n"

typedef enum {
  TD_WORD_NUMBER,
  TD_WORD_LITERAL,
  TD_WORD_FILE, /* PATH or PATH:KEY, where "-" is standard input. */
  TD_WORD_RESIDENT,
  TD_WORD_ATTRIBUTE,
} td_word_kind;

/* A number is always a number. Otherwise a file that exists wins, whatever is in its name. */
td_word_kind td_classify_word(const char *word);

/* Whether it is PATH or PATH:KEY, of a file that exists. */
bool td_names_a_file(const char *word);

/* Drops the one @ that a tensor's name may have in front, and refuses an empty name. */
TD_MUST_USE td_status td_parse_name(const char *word, const char **out_name, td_error *err);

/* Start from {0}, and end with td_input_free(). */
typedef struct {
  td_word_kind kind;
  const char *word;
  td_scalar number;
  tensord_ref ref;       /* Set if it is resident, or has been made so. */
  td_host_tensor tensor; /* Has data if the elements are in memory. */
  td_tensor_file *file;  /* Set while the elements are still to be read. */
  char *path;
  size_t bytes_read;
  tensord_value value; /* In the request that it was last added to. */
} td_input;

/* Finds all that is wrong usage, and reads no file. word must outlive the input. */
TD_MUST_USE td_status td_input_parse(const char *word, td_input *out_input, td_error *err);

/* Makes a number the tensor of rank 0 that a list of it would give. */
TD_MUST_USE td_status td_input_make_typed(td_input *input, td_error *err);

/* Learns a file's type. The elements are read too if they fit in the room, which then shrinks, or
 * are few enough to fix a shape. If the key is missing or wrong, it lists the keys on stderr. */
TD_MUST_USE td_status td_input_open(td_input *input, size_t *room, td_error *err);

/* Whether it is a tensor here that could as well be one in the daemon. */
bool td_input_can_upload(const td_input *input);

/* The next bytes of the elements. */
TD_MUST_USE td_status td_input_read(td_input *input, void *out, size_t bytes, td_error *err);

/* Sets its value. The request borrows the elements, and of an unread file gets only the type. */
void td_input_add(td_input *input, tensord_request *request);

void td_input_free(td_input *input);

/* The request borrows the tensor's data. */
tensord_value td_add_tensor_input(tensord_request *request, const td_host_tensor *tensor);
tensord_value td_add_number_input(tensord_request *request, td_scalar number);

#endif
