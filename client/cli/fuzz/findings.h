/* The failures of one run: each new kind is shrunk, saved and shown, and the rest are counted. One
 * thread at a time may use them. */
#ifndef TD_CLI_FUZZ_FINDINGS_H
#define TD_CLI_FUZZ_FINDINGS_H

#include <jansson.h>
#include <stdatomic.h>

#include "client/cli/fuzz/judge.h"

enum { TD_MAX_FINDINGS = 64 };

/* Failures are of one kind if they have these in common. */
typedef struct {
  td_verdict_kind verdict;
  const char *device;
  const td_op *op;
  char flaw[64];
} td_failure_kind;

/* Set the first four members, and zero the rest. */
typedef struct {
  const char *folder; /* Where to save, or NULL not to. It is made when it is first needed. */
  bool shrinks;
  bool prints;
  const atomic_bool *stop;

  uint64_t failures;
  td_failure_kind kinds[TD_MAX_FINDINGS];
  size_t count;
  json_t *records; /* One for each kind, or NULL while there is none. */
} td_findings;

/* May shrink the case in place. The target's device must outlive the findings. If the case cannot
 * be saved, it is still shown and counted, and stderr says why. */
TD_MUST_USE td_status td_findings_add(td_findings *findings, const td_target *target, td_case *c,
                                      const td_verdict *verdict, td_error *err);
void td_findings_free(td_findings *findings);

#endif
