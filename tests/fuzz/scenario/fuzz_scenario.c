/* Any file gives either a scenario that keeps its header's promises, or an error that says where
 * the fault is and that is safe to print. */
#include <math.h>
#include <string.h>

#include "client/cli/bench/entry_program.h"

static void check_error(const td_error *err) {
  TD_ASSERT(!strncmp(err->text, "s.yaml:", strlen("s.yaml:")));
  for (const char *c = err->text; *c; c++) TD_ASSERT(*c >= ' ' && *c <= '~');
}

static void check_entry(const td_scenario *scenario, const td_entry *entry) {
  TD_ASSERT(entry->name && entry->weight > 0 && isfinite(entry->weight));
  TD_ASSERT(entry->tenant == TD_EVERY || entry->tenant < scenario->tenant_count);
  for (const td_entry *earlier = scenario->entries; earlier < entry; earlier++)
    TD_ASSERT(strcmp(earlier->name, entry->name) != 0);
  if (entry->kind == TD_ENTRY_MODEL) return; /* Only a server can say what suits it. */
  td_entry_program program;
  td_error err;
  if (td_entry_program_make(scenario, entry, scenario->sweep.shapes, &program, &err) == TD_OK)
    TD_ASSERT(program.program.node_count > 0 && *program.description);
  else
    check_error(&err);
  td_entry_program_free(&program);
}

static void check_scenario(const td_scenario *scenario) {
  TD_ASSERT(scenario->entry_count > 0 && scenario->tenant_count > 0);
  for (size_t i = 0; i < scenario->entry_count; i++) check_entry(scenario, &scenario->entries[i]);
  for (size_t i = 0; i < scenario->load.stage_count; i++) {
    const td_stage *stage = &scenario->load.stages[i];
    TD_ASSERT(stage->duration_ns > 0 && stage->from >= 0 && stage->to <= TD_MAX_RATE);
  }
  for (size_t i = 0; scenario->sweep.levels && i < scenario->sweep.count; i++)
    TD_ASSERT(scenario->sweep.levels[i] > 0 && scenario->sweep.levels[i] <= TD_MAX_RATE);
  for (size_t i = 0; i < scenario->threshold_count; i++)
    TD_ASSERT(scenario->thresholds[i].limit >= 0 && isfinite(scenario->thresholds[i].limit));
}

int LLVMFuzzerTestOneInput(const uint8_t *bytes, size_t size) {
  td_scenario scenario;
  td_error err;
  td_scenario_init(&scenario);
  if (td_scenario_parse(&scenario, "s.yaml", bytes, size, &err) != TD_OK)
    check_error(&err);
  else if (td_scenario_check(&scenario, &err) == TD_OK)
    check_scenario(&scenario);
  td_scenario_free(&scenario);
  return 0;
}
