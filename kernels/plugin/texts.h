/* What a plugin's names and other texts may be. Each takes NULL too. Private to kernels/plugin. */
#ifndef TD_PLUGIN_TEXTS_H
#define TD_PLUGIN_TEXTS_H

#include "kernels/base/status.h"

/* Also that no other op has it. */
TD_MUST_USE td_status td_check_op_name(const char *name, td_error *err);

TD_MUST_USE td_status td_check_attr_name(const char *name, td_error *err);

/* One line for people. what names it in the error. */
TD_MUST_USE td_status td_check_prose(const char *what, const char *text, td_error *err);

/* That it cannot reach past the parentheses that a kernel puts round it. */
TD_MUST_USE td_status td_check_cuda(const char *expression, td_error *err);

#endif
