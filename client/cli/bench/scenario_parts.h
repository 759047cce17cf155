/* What the files that fill a scenario share. */
#ifndef TD_BENCH_SCENARIO_PARTS_H
#define TD_BENCH_SCENARIO_PARTS_H

#include "client/cli/bench/scenario.h"
#include "proto/config/config.h"

/* scenario.c */

/* Makes text that lasts as long as the scenario. */
TD_MUST_USE td_status td_scenario_format(td_scenario *scenario, const char **out_text,
                                         td_error *err, const char *format, ...) TD_PRINTF(4, 5);

/* Points target at count zeroed items, or returns from the caller. */
#define TD_SCENARIO_NEW(scenario, target, count, err)                          \
  do {                                                                         \
    (target) = td_arena_alloc(&(scenario)->arena, (count), sizeof *(target));  \
    if (!(target)) return td_out_of_memory((err), (count) * sizeof *(target)); \
  } while (0)

/* One threshold, on one entry, one tenant, or everything. */
TD_MUST_USE td_status td_scenario_add_threshold(td_scenario *scenario, const char *text,
                                                size_t entry, size_t tenant, td_error *err);

/* Starts a sweep of no points. over is "concurrency", "rate" or "shape". */
TD_MUST_USE td_status td_sweep_begin(td_scenario *scenario, const char *over, td_error *err);

/* Adds one point, or the doublings of "FIRST..LAST". */
TD_MUST_USE td_status td_sweep_add(td_scenario *scenario, const char *text, td_error *err);

/* scenario_mix.c. These take NULL as the readers of config.h do. */

/* 1024, 64x64 or [64, 64]. */
TD_MUST_USE td_status td_read_shape(const td_config *node, td_shape *out_shape, td_error *err);

/* The keys dtype, shape, range and data of a map. */
TD_MUST_USE td_status td_read_tensor_spec(const td_config *map, td_tensor_spec *spec,
                                          td_error *err);
TD_MUST_USE td_status td_read_data_place(const td_config *node, td_data_place *out_place,
                                         td_error *err);
TD_MUST_USE td_status td_read_device(const td_config *node, const char **out_device, td_error *err);
TD_MUST_USE td_status td_read_name(const td_config *node, const char **out_name, td_error *err);
TD_MUST_USE td_status td_read_thresholds(td_scenario *scenario, const td_config *node, size_t entry,
                                         size_t tenant, td_error *err);

/* The keys tenants and mix. */
TD_MUST_USE td_status td_read_mix(td_scenario *scenario, const td_config *root, td_error *err);

#endif
