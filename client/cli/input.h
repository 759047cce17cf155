/* The arguments that give an op its inputs. */
#ifndef TD_CLI_INPUT_H
#define TD_CLI_INPUT_H

#include "client/cli/literal.h"
#include "client/include/tensord.h"

typedef enum {
  TD_WORD_NUMBER,
  TD_WORD_LITERAL,
  TD_WORD_FILE, /* PATH or PATH:KEY, where "-" is standard input. */
  TD_WORD_RESIDENT,
  TD_WORD_ATTRIBUTE,
} td_word_kind;

/* A number is always a number. Otherwise a file that exists wins, whatever is in its name. */
td_word_kind td_classify_word(const char *word);

/* Reads the tensor that a TD_WORD_FILE names. With type_only it skips all but the smallest data,
 * whose values may fix a shape. If the key is missing or wrong, it lists the keys on stderr. */
TD_MUST_USE td_status td_load_tensor(const char *word, bool type_only, td_host_tensor *out_tensor,
                                     td_error *err);

/* The request borrows the tensor's data. */
void td_add_tensor_input(tensord_request *request, const td_host_tensor *tensor);
void td_add_number_input(tensord_request *request, td_scalar number);

/* Refuses data that no one message could carry. */
TD_MUST_USE td_status td_check_sendable(size_t bytes, td_error *err);

#endif
