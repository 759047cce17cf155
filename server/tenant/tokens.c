#include "server/tenant/tokens.h"

/* The newer interface allocates, and this runs for every call. */
#define OPENSSL_SUPPRESS_DEPRECATED
#include <openssl/sha.h>
#include <string.h>
#include <strings.h>

enum { WORDS = sizeof(td_token_hash) / sizeof(uint64_t) };

void td_tokens_clear(td_tokens *tokens) {
  for (size_t i = 0; i < TD_COUNTOF(tokens->chains); i++) tokens->chains[i] = 0;
  tokens->count = 0;
}

void td_tokens_add(td_tokens *tokens, const td_token_hash *hash, td_tenant *tenant) {
  TD_ASSERT(tokens->count < TD_MAX_TENANTS * TD_MAX_TOKENS);
  struct td_token_entry *entry = &tokens->entries[++tokens->count];
  uint64_t words[WORDS];
  memcpy(words, hash->bytes, sizeof words);
  for (int i = 0; i < WORDS; i++) entry->words[i] = words[i];
  entry->tenant = tenant;
  entry->next = tokens->chains[hash->bytes[0]];
  tokens->chains[hash->bytes[0]] = tokens->count;
}

td_tenant *td_tokens_find(const td_tokens *tokens, const td_token_hash *hash) {
  uint64_t words[WORDS];
  memcpy(words, hash->bytes, sizeof words);
  td_tenant *found = NULL;
  for (int at = tokens->chains[hash->bytes[0]]; at; at = tokens->entries[at].next) {
    uint64_t difference = 0;
    for (int i = 0; i < WORDS; i++) difference |= words[i] ^ tokens->entries[at].words[i];
    if (!difference) found = tokens->entries[at].tenant;
  }
  return found;
}

static bool is_blank(char c) { return c == ' ' || c == '\t'; }

bool td_token_from_header(const char *value, size_t length, td_token_hash *out_hash) {
  static const char scheme[] = "Bearer";
  size_t start = sizeof scheme - 1;
  while (length && is_blank(value[length - 1])) length--;
  if (length <= start || strncasecmp(value, scheme, start) != 0 || !is_blank(value[start]))
    return false;
  while (is_blank(value[start])) start++;
  SHA256_CTX context;
  SHA256_Init(&context);
  SHA256_Update(&context, value + start, length - start);
  SHA256_Final(out_hash->bytes, &context);
  return true;
}
