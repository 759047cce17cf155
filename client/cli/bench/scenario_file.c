/* The top level of a scenario file, and the load that it asks for. */
#include <string.h>

#include "client/cli/bench/scenario_parts.h"
#include "kernels/base/text.h"

static td_status read_rate(const td_config *node, bool may_be_zero, double *out_rate,
                           td_error *err) {
  if (!node) return TD_OK;
  TD_TRY(td_config_expect(node, TD_CONFIG_SCALAR, err));
  TD_TRY(td_config_blame(node, td_parse_rate(node->text, out_rate, err), err));
  return *out_rate > 0 || may_be_zero ? TD_OK : td_config_fail(node, err, "it must be above 0");
}

static const char *const stage_kinds[] = {
    [TD_STAGE_HOLD] = "hold", [TD_STAGE_RAMP] = "ramp", [TD_STAGE_SPIKE] = "spike"};

static td_status read_stage_time(const td_config *node, td_stage *stage, td_error *err) {
  static const char *const keys[] = {"hold", "ramp", "spike", "rate", "concurrency", "name", NULL};
  TD_TRY(td_config_keys(node, keys, err));
  for (int kind = 0; kind < 3; kind++) {
    TD_TRY(td_config_exclusive(node, stage_kinds[kind], stage_kinds[(kind + 1) % 3], err));
    const td_config *time = td_config_get(node, stage_kinds[kind]);
    if (time) stage->kind = (td_stage_kind)kind;
    TD_TRY(td_config_duration(time, false, &stage->duration_ns, err));
  }
  if (stage->duration_ns) return TD_OK;
  return td_config_fail(node, err,
                        "a stage needs ramp, hold or spike, as in {hold: 10s, rate: 500}");
}

/* level is where the stages before have left the load. */
static td_status read_stage_level(const td_config *node, bool are_rates, double *level,
                                  td_stage *stage, td_error *err) {
  const char *key = are_rates ? "rate" : "concurrency";
  const td_config *given = td_config_get(node, key),
                  *other = td_config_get(node, are_rates ? "concurrency" : "rate");
  if (other) return td_config_fail(other, err, "all stages set rate, or all set concurrency");
  if (!given && (stage->kind != TD_STAGE_HOLD || (!node->index && *level <= 0)))
    return td_config_fail(node, err, "this %s needs a rate or a concurrency",
                          stage_kinds[stage->kind]);
  stage->to = *level;
  if (are_rates) {
    TD_TRY(read_rate(given, true, &stage->to, err));
  } else if (given) {
    int64_t count = 0;
    TD_TRY(td_config_count(given, 0, TD_MAX_CONCURRENCY, &count, err));
    stage->to = (double)count;
  }
  stage->from = stage->kind == TD_STAGE_RAMP ? *level : stage->to;
  if (stage->kind != TD_STAGE_SPIKE) *level = stage->to;
  return TD_OK;
}

static td_status name_stage(td_scenario *scenario, const td_config *node, td_stage *stages,
                            td_error *err) {
  td_stage *stage = &stages[node->index];
  TD_TRY(td_scenario_format(scenario, &stage->name, err, "%zu %s", node->index + 1,
                            stage_kinds[stage->kind]));
  TD_TRY(td_read_name(td_config_get(node, "name"), &stage->name, err));
  for (const td_stage *earlier = stages; earlier < stage; earlier++)
    if (!strcmp(earlier->name, stage->name))
      return td_config_fail(node, err, "two stages have the name %s", td_quote(stage->name).text);
  return TD_OK;
}

static bool stages_are_rates(const td_config *list, const td_load *load) {
  for (const td_config *node = list->first; node; node = node->next) {
    if (td_config_get(node, "rate")) return true;
    if (td_config_get(node, "concurrency")) return false;
  }
  return load->rate > 0;
}

/* The file's own rate or concurrency is where the stages start from. */
static td_status read_stages(td_scenario *scenario, const td_config *list, td_error *err) {
  if (!list) return TD_OK;
  td_load *load = &scenario->load;
  td_stage *stages;
  TD_TRY(td_config_list(list, TD_MAX_STAGES, err));
  TD_SCENARIO_NEW(scenario, stages, list->count, err);
  bool are_rates = stages_are_rates(list, load), any_load = false;
  if (!are_rates && load->rate > 0)
    return td_config_fail(list, err, "stages of concurrency cannot go with a rate");
  double level = are_rates ? load->rate : (double)load->concurrency;
  int64_t total_ns = 0;
  for (const td_config *node = list->first; node; node = node->next) {
    td_stage *stage = &stages[node->index];
    TD_TRY(read_stage_time(node, stage, err));
    TD_TRY(read_stage_level(node, are_rates, &level, stage, err));
    TD_TRY(name_stage(scenario, node, stages, err));
    any_load |= stage->from > 0 || stage->to > 0;
    if (__builtin_add_overflow(total_ns, stage->duration_ns, &total_ns))
      return td_config_fail(node, err, "the stages are too long together");
  }
  if (!any_load) return td_config_fail(list, err, "no stage has any load");
  load->rate = 0;
  if (!are_rates) load->concurrency = 0;
  load->stages = stages;
  load->stage_count = list->count;
  load->stages_are_rates = are_rates;
  return TD_OK;
}

static td_status read_load(td_scenario *scenario, const td_config *root, td_error *err) {
  static const char *const arrivals[] = {"constant", "poisson", NULL};
  td_load *load = &scenario->load;
  const struct {
    const char *key;
    int64_t least, most, *value;
  } counts[] = {
      {"concurrency", 1, TD_MAX_CONCURRENCY, &load->concurrency},
      {"connections", 1, TD_MAX_CONNECTIONS, &load->connections},
      {"requests", 1, INT64_MAX, &load->requests},
      {"max_errors", 0, INT64_MAX, &load->max_errors},
  };
  for (size_t i = 0; i < TD_COUNTOF(counts); i++)
    TD_TRY(td_config_count(td_config_get(root, counts[i].key), counts[i].least, counts[i].most,
                           counts[i].value, err));
  int arrival = (int)load->arrival;
  TD_TRY(td_config_choice(td_config_get(root, "arrival"), arrivals, &arrival, err));
  load->arrival = (td_arrival)arrival;
  TD_TRY(read_rate(td_config_get(root, "rate"), false, &load->rate, err));
  TD_TRY(td_config_duration(td_config_get(root, "duration"), false, &load->duration_ns, err));
  TD_TRY(td_config_duration(td_config_get(root, "warmup"), true, &load->warmup_ns, err));
  TD_TRY(td_config_exclusive(root, "stages", "duration", err));
  TD_TRY(td_config_exclusive(root, "stages", "requests", err));
  return read_stages(scenario, td_config_get(root, "stages"), err);
}

static td_status read_sweep_point(td_scenario *scenario, const td_config *node, td_error *err) {
  const char *text = "";
  if (scenario->sweep.over == TD_SWEEP_SHAPE && node->kind == TD_CONFIG_LIST) {
    td_shape shape = {0};
    TD_TRY(td_read_shape(node, &shape, err));
    return td_config_blame(node, td_sweep_add(scenario, td_format_shape(&shape).text, err), err);
  }
  TD_TRY(td_config_text(node, &text, err));
  return td_config_blame(node, td_sweep_add(scenario, text, err), err);
}

static td_status read_sweep(td_scenario *scenario, const td_config *map, td_error *err) {
  static const char *const keys[] = {"concurrency", "rate", "shape", NULL};
  if (!map) return TD_OK;
  TD_TRY(td_config_keys(map, keys, err));
  if (map->count != 1)
    return td_config_fail(map, err, "a sweep is over one of concurrency, rate and shape");
  const td_config *points = map->first;
  TD_TRY(td_sweep_begin(scenario, points->key, err));
  if (points->kind == TD_CONFIG_SCALAR) return read_sweep_point(scenario, points, err);
  TD_TRY(td_config_list(points, TD_MAX_SWEEP_POINTS, err));
  for (const td_config *node = points->first; node; node = node->next)
    TD_TRY(read_sweep_point(scenario, node, err));
  return TD_OK;
}

static td_status read_search(td_search *search, const td_config *map, td_error *err) {
  static const char *const keys[] = {"p99", "min_rate", "max_rate", NULL};
  if (!map) return TD_OK;
  TD_TRY(td_config_keys(map, keys, err));
  const td_config *target = td_config_get(map, "p99");
  if (!target) return td_config_fail(map, err, "a search needs a target, such as p99: 5ms");
  TD_TRY(td_config_duration(target, false, &search->p99_ns, err));
  if (!strpbrk(target->text, "smhdSMHD"))
    return td_config_fail(target, err, "%s needs a unit: us, ms or s", td_quote(target->text).text);
  TD_TRY(read_rate(td_config_get(map, "min_rate"), false, &search->min_rate, err));
  return read_rate(td_config_get(map, "max_rate"), false, &search->max_rate, err);
}

static td_status read_calls(td_scenario *scenario, const td_config *root, td_error *err) {
  int64_t seed = 0;
  TD_TRY(td_config_count(td_config_get(root, "seed"), 0, INT64_MAX, &seed, err));
  scenario->seed = (uint64_t)seed;
  TD_TRY(td_read_tensor_spec(root, &scenario->tensors, err));
  scenario->shape_given = td_config_get(root, "shape") != NULL;
  TD_TRY(td_read_data_place(td_config_get(root, "output"), &scenario->output, err));
  TD_TRY(td_read_device(td_config_get(root, "device"), &scenario->device, err));
  TD_TRY(td_config_duration(td_config_get(root, "timeout"), false, &scenario->timeout_ns, err));
  TD_TRY(td_config_bool(td_config_get(root, "check"), &scenario->check, err));
  return td_config_bool(td_config_get(root, "shared_memory"), &scenario->shared_memory, err);
}

static td_status read_root(td_scenario *scenario, const td_config *root, td_error *err) {
  static const char *const keys[] = {
      "name",        "mix",     "tenants",  "dtype",         "shape",  "range",      "data",
      "output",      "device",  "timeout",  "shared_memory", "check",  "seed",       "rate",
      "concurrency", "arrival", "duration", "requests",      "warmup", "max_errors", "connections",
      "stages",      "sweep",   "search",   "thresholds",    "format", NULL};
  enum { LATEST_FORMAT = 1 };
  TD_TRY(td_config_format(root, LATEST_FORMAT, err));
  TD_TRY(td_config_keys(root, keys, err));
  const char *slash = strrchr(root->file, '/');
  scenario->path = root->file;
  scenario->name = slash ? slash + 1 : strcmp(root->file, "-") != 0 ? root->file : "scenario";
  TD_TRY(td_read_name(td_config_get(root, "name"), &scenario->name, err));
  TD_TRY(read_calls(scenario, root, err));
  TD_TRY(td_read_thresholds(scenario, td_config_get(root, "thresholds"), TD_EVERY, TD_EVERY, err));
  TD_TRY(td_read_mix(scenario, root, err));
  TD_TRY(read_load(scenario, root, err));
  TD_TRY(td_config_exclusive(root, "sweep", "search", err));
  TD_TRY(td_config_exclusive(root, "stages", "search", err));
  TD_TRY(read_sweep(scenario, td_config_get(root, "sweep"), err));
  return read_search(&scenario->search, td_config_get(root, "search"), err);
}

td_status td_scenario_read(td_scenario *scenario, const char *path, td_error *err) {
  const td_config *root;
  TD_TRY(td_config_read(path, &scenario->arena, &root, err));
  return read_root(scenario, root, err);
}

td_status td_scenario_parse(td_scenario *scenario, const char *path, const void *bytes,
                            size_t length, td_error *err) {
  const td_config *root;
  TD_TRY(td_config_parse(path, bytes, length, &scenario->arena, &root, err));
  return read_root(scenario, root, err);
}
