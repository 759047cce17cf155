#include "kernels/ops/contract.h"

#include <string.h>

#include "kernels/base/text.h"

static const char *const names[] = {"deterministic", "exact", "max_ulp"}; /* By bit. */

td_status td_contract_parse(const char *name, td_contract *out_contract, td_error *err) {
  for (size_t bit = 0; bit < TD_COUNTOF(names); bit++) {
    *out_contract = (td_contract)(1 << bit);
    if (!strcmp(name, names[bit])) return TD_OK;
  }
  return td_fail(err, TD_INVALID_ARGUMENT, "unknown contract %s; the contracts are %s, %s and %s",
                 td_quote(name).text, names[0], names[1], names[2]);
}

const char *td_contract_name(td_contract contract) { return names[__builtin_ctz(contract)]; }
