/* The hashes of the configured tokens, and whose they are. One thread may write while others read.
 * What a reader finds meanwhile may be wrong, so it must be able to tell that this happened. */
#ifndef TD_TENANT_TOKENS_H
#define TD_TENANT_TOKENS_H

#include "server/tenant/tenant.h"

/* It starts as zeros. Entries count from 1, and those whose hashes begin alike form a chain. */
typedef struct {
  atomic_int chains[256];
  int count;
  struct td_token_entry {
    _Atomic uint64_t words[sizeof(td_token_hash) / sizeof(uint64_t)];
    td_tenant *_Atomic tenant;
    atomic_int next; /* Always an earlier entry, so a walk ends. */
  } entries[1 + TD_MAX_TENANTS * TD_MAX_TOKENS];
} td_tokens;

void td_tokens_clear(td_tokens *tokens);
void td_tokens_add(td_tokens *tokens, const td_token_hash *hash, td_tenant *tenant);

/* NULL for an unknown hash. The time does not depend on where it differs from a known one. */
td_tenant *td_tokens_find(const td_tokens *tokens, const td_token_hash *hash);

/* Hashes the token in "Bearer TOKEN". False if the value has another form. */
bool td_token_from_header(const char *value, size_t length, td_token_hash *out_hash);

#endif
