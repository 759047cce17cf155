/* The command line of `tensorctl bench`. */
#ifndef TD_BENCH_FLAGS_H
#define TD_BENCH_FLAGS_H

#include "client/cli/attributes.h"
#include "client/cli/bench/report/report.h"
#include "client/cli/bench/scenario.h"
#include "client/cli/command.h"

extern const td_flag td_bench_flags[];

/* Fills an initialised scenario from its file or from the op, and writes the flags over it. The
 * line and the attributes must outlive it. A failure is wrong usage. */
TD_MUST_USE td_status td_bench_read_line(const td_command_line *line, td_attributes *attributes,
                                         td_scenario *scenario, td_report_files *out_files,
                                         td_error *err);

#endif
