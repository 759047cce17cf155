/* key=value arguments. */
#ifndef TD_CLI_ATTRIBUTES_H
#define TD_CLI_ATTRIBUTES_H

#include "client/include/tensord.h"
#include "kernels/base/arena.h"
#include "kernels/ops/resolve.h"

enum { TD_MAX_ATTRIBUTES = 32 };

/* Start from td_attributes_init(), and end with td_attributes_free(). */
typedef struct {
  td_attr items[TD_MAX_ATTRIBUTES];
  size_t count;
  td_arena arena;
} td_attributes;

void td_attributes_init(td_attributes *attributes);
void td_attributes_free(td_attributes *attributes);

/* Whether word begins with a name and "=". */
bool td_is_attribute(const char *word);

/* A value is a number, a list ("0,2", "[0,2]", "(0,2)" or "[]"), or else a string. word must
 * outlive the attributes. */
TD_MUST_USE td_status td_attributes_add(td_attributes *attributes, const char *word, td_error *err);

TD_MUST_USE td_status td_attributes_apply(td_attributes *attributes, tensord_request *request,
                                          td_error *err);

/* The same for attributes from elsewhere. The arena gives scratch memory. */
TD_MUST_USE td_status td_apply_attrs(const td_attr *attrs, size_t count, td_arena *arena,
                                     tensord_request *request, td_error *err);

#endif
