/* What an op promises about its results, and what a request may insist on. */
#ifndef TD_OPS_CONTRACT_H
#define TD_OPS_CONTRACT_H

#include "kernels/base/status.h"

typedef enum {
  TD_CONTRACT_DETERMINISTIC = 1 << 0,
  TD_CONTRACT_EXACT = 1 << 1,
  TD_CONTRACT_MAX_ULP = 1 << 2, /* An error bound is stated. An exact op's is 0. */
} td_contract;

typedef struct {
  unsigned given; /* td_contract bits. */
  float max_ulp;
} td_contracts;

/* Takes "deterministic", "exact" or "max_ulp". */
TD_MUST_USE td_status td_contract_parse(const char *name, td_contract *out_contract, td_error *err);
const char *td_contract_name(td_contract contract);

#endif
