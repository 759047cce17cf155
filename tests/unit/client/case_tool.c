/* Gives tests the fuzzer's cases without a failure to save them.
 *
 *   case_tool draw SEED COUNT INVALID_PERCENT   writes 0.json, 0.py and so on in the current folder
 *   case_tool json FILE                         prints a saved case again
 *   case_tool script FILE                       prints its script */
#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/fuzz/draw.h"
#include "client/cli/fuzz/script.h"

static td_status print(const td_case *c, bool as_script, FILE *out, td_error *err) {
  if (as_script) return td_case_write_script(c, out, err);
  td_case_write(c, out);
  return TD_OK;
}

static td_status save(const td_case *c, bool as_script, td_error *err) {
  char path[32];
  snprintf(path, sizeof path, "%" PRIu64 ".%s", c->index, as_script ? "py" : "json");
  FILE *out = fopen(path, "w");
  if (!out) return td_fail(err, TD_INTERNAL, "cannot write %s", path);
  td_status status = print(c, as_script, out, err);
  fclose(out);
  return status;
}

static td_status draw(uint64_t seed, uint64_t count, int invalid_percent, td_error *err) {
  td_draw_options options = TD_DRAW_DEFAULTS;
  options.invalid_percent = invalid_percent;
  td_drawer *drawer;
  td_status status = td_drawer_create(&options, &drawer, err);
  for (uint64_t i = 0; i < count && status == TD_OK; i++) {
    td_case c;
    status = td_draw(drawer, seed, i, &c, err);
    if (status == TD_OK) status = save(&c, false, err);
    if (status == TD_OK) status = save(&c, true, err);
    td_case_free(&c);
  }
  td_drawer_destroy(drawer);
  return status;
}

static td_status run(int argc, char **argv, td_error *err) {
  if (argc == 5 && !strcmp(argv[1], "draw"))
    return draw(strtoull(argv[2], NULL, 10), strtoull(argv[3], NULL, 10),
                (int)strtol(argv[4], NULL, 10), err);
  if (argc != 3) return td_fail(err, TD_INVALID_ARGUMENT, "the usage is at the top of case_tool.c");
  td_case c;
  td_status status = td_case_load(argv[2], &c, err);
  if (status == TD_OK) status = print(&c, !strcmp(argv[1], "script"), stdout, err);
  td_case_free(&c);
  return status;
}

int main(int argc, char **argv) {
  td_error err;
  if (run(argc, argv, &err) == TD_OK) return 0;
  fprintf(stderr, "%s\n", err.text);
  return 1;
}
