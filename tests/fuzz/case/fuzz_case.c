/* Any bytes give either an error that is safe to print, or a case that can be validated, made into
 * a script, and written so that it reads back the same. */
#include <stdlib.h>
#include <string.h>

#include "client/cli/fuzz/features.h"
#include "client/cli/fuzz/script.h"

static char *written(const td_case *c, bool as_script) {
  char *text = NULL;
  size_t length;
  td_error err;
  FILE *out = open_memstream(&text, &length);
  if (as_script)
    TD_ASSERT(td_case_write_script(c, out, &err) == TD_OK);
  else
    td_case_write(c, out);
  TD_ASSERT(fclose(out) == 0);
  return text;
}

static void check(td_case *c) {
  td_error err;
  td_graph graph;
  if (td_program_validate(&c->program, &c->arena, &graph, &err) == TD_OK) td_features_of(&graph);
  free(written(c, true));

  td_case again;
  char *first = written(c, false);
  TD_ASSERT(td_case_parse(first, strlen(first), &again, &err) == TD_OK);
  char *second = written(&again, false);
  TD_ASSERT(!strcmp(first, second));
  free(first);
  free(second);
  td_case_free(&again);
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  td_case c;
  td_error err = {0};
  td_status status = td_case_parse((const char *)bytes, size, &c, &err);
  TD_ASSERT(status == TD_OK || (status == TD_INVALID_ARGUMENT && *err.text));
  for (const char *at = err.text; *at; at++) TD_ASSERT(*at >= ' ' && *at <= '~');
  if (status == TD_OK) check(&c);
  td_case_free(&c);
  return 0;
}
