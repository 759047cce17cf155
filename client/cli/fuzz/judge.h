/* Decides whether one device of the daemon gets a case right. Any thread may call. */
#ifndef TD_CLI_FUZZ_JUDGE_H
#define TD_CLI_FUZZ_JUDGE_H

#include "client/cli/fuzz/case.h"
#include "client/cli/fuzz/trace.h"

typedef enum {
  TD_VERDICT_PASSED,
  TD_VERDICT_SKIPPED, /* It is past one of the daemon's limits. */
  TD_VERDICT_WRONG_TYPE,
  TD_VERDICT_WRONG_VALUE,
  TD_VERDICT_FUSION,      /* The fused run differs from the unfused one. */
  TD_VERDICT_WRONG_ERROR, /* An error that was due did not come, or another did. */
  TD_VERDICT_REFUSED,     /* A valid program got an error. */
  TD_VERDICT_BAD_REPLY,
  TD_VERDICT_NO_ANSWER, /* The daemon or its device is gone, or hangs. */
} td_verdict_kind;

typedef struct {
  td_verdict_kind kind;
  const td_op *op;   /* Of the node that is wrong, or NULL. */
  td_value_id value; /* The first that is wrong, or TD_NO_VALUE. */
  bool zero_was_due; /* The first element that differs from the reference has no bit set there. */
  td_error why;
  uint64_t nodes, elements; /* That were compared with the reference. */
} td_verdict;

static inline bool td_is_failure(td_verdict_kind kind) { return kind > TD_VERDICT_SKIPPED; }

/* "wrong value" */
const char *td_verdict_name(td_verdict_kind kind);

/* Fails only for a cause on this side: memory ran out, or the case is invalid and does not say so.
 */
TD_MUST_USE td_status td_judge(const td_target *target, const td_case *c, td_verdict *out_verdict,
                               td_error *err);

#endif
