/* What a run of the fuzzer has tried: ops by dtype, kinds of operand, and kinds of invalid program.
 * One thread at a time may use a td_coverage. */
#ifndef TD_CLI_FUZZ_COVERAGE_H
#define TD_CLI_FUZZ_COVERAGE_H

#include <jansson.h>

#include "client/cli/fuzz/draw.h"

typedef struct td_coverage td_coverage;

/* NULL when out of memory. The drawer must outlive it. */
td_coverage *td_coverage_create(const td_drawer *drawer);
void td_coverage_destroy(td_coverage *coverage);

void td_coverage_add(td_coverage *coverage, const td_case *c);

/* Tables for people, and then the pairs of op and dtype covered and the ops that were skipped. */
void td_coverage_print(const td_coverage *coverage, FILE *out);

/* {"ops": {OP: {DTYPE: nodes}}, "pairs", "pairs_covered", "features": {NAME: programs},
 * "invalid": {FLAW: programs}, "skipped_ops": [OP]}, or NULL when out of memory. */
json_t *td_coverage_json(const td_coverage *coverage);

#endif
