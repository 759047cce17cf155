/* Writes CUDA source for groups. It holds only text from the registry and numbers of our own, never
 * anything that a client sent. Any thread may call. */
#ifndef TD_CUDA_EMIT_H
#define TD_CUDA_EMIT_H

#include "kernels/cuda/pass.h"

/* What every kernel's text must follow: the portable headers and the files in device/. */
extern const char td_cuda_prelude[];

/* Appends a kernel with this name. Its arguments are a td_params and an array of td_source. */
void td_cuda_emit(const td_group *group, const td_cuda_variant *variant, const char *name,
                  td_text *text);

/* Whether the instruction applies an expression that can raise its fault in that dtype. */
bool td_cuda_can_fault(const td_instr *instr);

#endif
