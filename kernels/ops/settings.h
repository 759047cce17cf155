/* What a routine op's attributes come to, once they are checked against its inputs. */
#ifndef TD_OPS_SETTINGS_H
#define TD_OPS_SETTINGS_H

#include "kernels/base/shape.h"

enum { TD_SPATIAL_AXES = 3 };

/* These three are in the order of their attribute's choices. An activation means what the op of
 * that name does. */
typedef enum {
  TD_ACTIVATION_NONE,
  TD_ACTIVATION_RELU,
  TD_ACTIVATION_GELU,
  TD_ACTIVATION_GELU_ERF,
  TD_ACTIVATION_SILU,
} td_activation;

typedef enum {
  TD_COMBINE_REPLACE,
  TD_COMBINE_ADD,
  TD_COMBINE_MUL,
  TD_COMBINE_MAXIMUM,
  TD_COMBINE_MINIMUM,
} td_combine;

typedef enum { TD_PAD_CONSTANT, TD_PAD_EDGE, TD_PAD_REFLECT, TD_PAD_WRAP } td_pad_mode;

/* Strides, dilations, padding and a pool's extents are below 2^31. Fewer spatial axes come as
 * leading extents of 1. */
typedef struct {
  int64_t extents[TD_SPATIAL_AXES], strides[TD_SPATIAL_AXES], dilations[TD_SPATIAL_AXES];
  int64_t before[TD_SPATIAL_AXES], after[TD_SPATIAL_AXES]; /* Padding, not negative. */
} td_window;

/* Where among its number attributes the signature of var or std has the count less correction. */
enum { TD_SPREAD_DIVISOR = 1 };

enum { TD_FLATTENED = -1 }; /* In place of an axis. */

/* With the types of the inputs and the result, these bytes decide what a routine op does. So there
 * are no gaps between the members, and those that an op does not use are 0. */
typedef struct {
  union {
    int64_t before[TD_MAX_RANK]; /* Of pad. */
    td_window window;
  };
  int64_t groups;
  int8_t axis;
  uint8_t choice; /* A td_activation, td_combine or td_pad_mode, or 1 for the right side. */
  bool tf32, channels_last, counts_padding, causal, hidden_is_nan, descending;
} td_settings;

_Static_assert(sizeof(td_settings) == (TD_MAX_RANK + 2) * sizeof(int64_t), "there are no gaps");

#endif
