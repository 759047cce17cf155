/* A program as a few lines for people. */
#ifndef TD_CLI_FUZZ_LISTING_H
#define TD_CLI_FUZZ_LISTING_H

#include <stdio.h>

#include "kernels/program/program.h"

/* As td_format_scalar(), but a whole float ends with ".0", since it promotes unlike an integer. */
td_scalar_text td_format_weak(td_scalar number);

/* One line for each value, such as "v2 = sum(v0, axis=[1])", and one for the outputs. The program
 * may be invalid, and its tensor inputs must have their elements. */
void td_list_program(const td_program *program, const char *indent, FILE *out);

#endif
