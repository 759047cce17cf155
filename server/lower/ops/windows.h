/* The sliding window that a node's attributes describe. */
#ifndef TD_LOWER_OPS_WINDOWS_H
#define TD_LOWER_OPS_WINDOWS_H

#include "server/lower/helpers.h"

/* Each list has an item for each of the spatial axes, and pads has those before and then those
 * after. The attributes' numbers are below 2^31. After a failure there are no axes. */
typedef struct {
  int axes;
  int64_t kernel[TD_SPATIAL_AXES], strides[TD_SPATIAL_AXES], dilations[TD_SPATIAL_AXES];
  int64_t pads[2 * TD_SPATIAL_AXES];
} td_sliding;

typedef enum { TD_PADS_GIVEN, TD_PADS_VALID, TD_PADS_UPPER, TD_PADS_LOWER } td_auto_pad;

td_auto_pad td_read_auto_pad(td_builder *b);
/* The window over x of [N, C, ...], with auto_pad turned into pads. weight may be TD_NO_SYMBOL. */
td_sliding td_read_window(td_builder *b, td_symbol x, td_symbol weight);

/* From a window's first element to its last, both included. */
static inline int64_t td_window_span(const td_sliding *window, int axis) {
  return (window->kernel[axis] - 1) * window->dilations[axis] + 1;
}
/* How many windows fit along an axis of that extent. Rejects none. */
int64_t td_window_count(td_builder *b, const td_sliding *window, int axis, int64_t extent);

/* The registry's attributes stride, dilation and padding, for use within TD_ATTRS(). */
#define TD_WINDOW_ATTRS(b, window)                                                \
  td_list_attr((b), "stride", (window)->strides, (size_t)(window)->axes),         \
      td_list_attr((b), "dilation", (window)->dilations, (size_t)(window)->axes), \
      td_list_attr((b), "padding", (window)->pads, 2 * (size_t)(window)->axes)

/* The registry's conv. bias may be TD_NO_SYMBOL. */
td_symbol td_convolve(td_builder *b, const td_sliding *window, int64_t groups, td_symbol x,
                      td_symbol weight, td_symbol bias);

#endif
