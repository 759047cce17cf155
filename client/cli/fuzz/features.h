/* The hard things that a program may hold. They are read from the program itself, and not noted
 * while it is drawn, so a count of them is evidence. */
#ifndef TD_CLI_FUZZ_FEATURES_H
#define TD_CLI_FUZZ_FEATURES_H

#include "kernels/program/validate.h"

#define TD_FEATURES(X)                         \
  X(SCALAR_WITH_SCALAR, "scalar with scalar")  \
  X(MIXED_DTYPES, "mixed dtypes")              \
  X(WEAK_SCALAR, "weak scalar")                \
  X(BROADCAST, "broadcast")                    \
  X(BROADCAST_BOTH, "broadcast on both sides") \
  X(STRIDED, "strided view")                   \
  X(REVERSED, "reversed view")                 \
  X(TRANSPOSED, "transposed view")             \
  X(EMPTY_AXIS, "empty axis")                  \
  X(UNIT_AXIS, "size-1 axis")                  \
  X(HIGH_RANK, "rank over 8")                  \
  X(AXES_INPUT, "axes as an input")            \
  X(VECTOR_EDGE, "size at a vector edge")      \
  X(TILE_EDGE, "size at a tile edge")          \
  X(CHUNK_EDGE, "size at a chunk edge")        \
  X(NOT_A_NUMBER, "NaN")                       \
  X(INFINITE, "infinity")                      \
  X(SUBNORMAL, "subnormal")                    \
  X(NEGATIVE_ZERO, "negative zero")            \
  X(INTEGER_EXTREME, "integer extreme")        \
  X(SHARED_VALUE, "value used twice")          \
  X(SEVERAL_OUTPUTS, "several outputs")        \
  X(LONG_PROGRAM, "over 20 nodes")

typedef enum {
#define TD_FEATURE(id, name) TD_FEATURE_##id,
  TD_FEATURES(TD_FEATURE)
#undef TD_FEATURE
      TD_FEATURE_COUNT
} td_feature;

const char *td_feature_name(td_feature feature);

/* A set of td_feature, by bit. The inputs have their elements in operand.constant. */
uint32_t td_features_of(const td_graph *graph);

#endif
