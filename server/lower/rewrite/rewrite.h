/* Finds the registry's larger ops in a translated graph. The rewrites see program nodes and not
 * ONNX's, so they hold for any exporter and opset. */
#ifndef TD_LOWER_REWRITE_REWRITE_H
#define TD_LOWER_REWRITE_REWRITE_H

#include "server/lower/symbols.h"

/* Changes the outputs in place. Unless precision is TD_F32, it stands in for that in the network
 * ops. Everything between them still computes in f32. */
void td_rewrite(td_builder *b, td_symbols outputs, td_dtype precision);

#endif
