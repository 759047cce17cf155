/* The layout in which a CPU multiplies by constant weights without rearranging them each time.
 *
 * The weights are seen as a matrix [K, N]. For a convolution N counts the output channels, and K
 * runs over the window and then the input channels. Its columns are cut into panels of one width,
 * which follow one another. Each is row-major, and is filled with zeros to whole columns and to a
 * multiple of TD_PANEL_ROWS rows. */
#ifndef TD_BASE_PANELS_H
#define TD_BASE_PANELS_H

#include "kernels/base/macros.h"

enum { TD_PANEL_ROWS = 16 };

static inline int64_t td_panel_depth(int64_t k) {
  return (k + TD_PANEL_ROWS - 1) / TD_PANEL_ROWS * TD_PANEL_ROWS;
}

/* The elements of all the panels, zeros included. */
static inline int64_t td_panels_count(int64_t k, int64_t n, int width) {
  return (n + width - 1) / width * width * td_panel_depth(k);
}

static inline int64_t td_panel_position(int64_t k, int width, int64_t row, int64_t column) {
  return (column / width * td_panel_depth(k) + row) * width + column % width;
}

#endif
