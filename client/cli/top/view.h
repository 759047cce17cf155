/* Lays a snapshot out as lines of printable ASCII, for a screen or for a pipe. */
#ifndef TD_CLI_TOP_VIEW_H
#define TD_CLI_TOP_VIEW_H

#include <jansson.h>

#include "kernels/base/macros.h"

typedef enum { TD_LINE_PLAIN, TD_LINE_HEADING, TD_LINE_SELECTED } td_line_style;

typedef struct {
  /* The last columns and rows give way to these, but a line may still be longer. INT_MAX for no
   * limit. */
  int width, height;
  size_t selected; /* A session's index, which is kept in sight, or SIZE_MAX. */
  void (*put)(void *context, td_line_style style, const char *line);
  void *context;
} td_view;

void td_view_draw(const td_view *view, const json_t *snapshot);

/* Replaces every byte that is not printable ASCII. */
void td_make_printable(char *text);

#endif
