#include "server/daemon/config_tenants.h"

#include <ctype.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>

#include "kernels/base/text.h"

#define TOKEN_PREFIX "tdk_"
#define ALPHANUMERIC "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789"
#define LEAST_WEIGHT 0.001
#define MOST_WEIGHT 1000.0

enum { HASH_DIGITS = 2 * sizeof(td_token_hash) };

/* The length of the secret, if a token or most of one begins at text. Otherwise 0. */
static size_t secret_length(const char *text) {
  if (strncmp(text, TOKEN_PREFIX, strlen(TOKEN_PREFIX)) != 0) return 0;
  size_t length = strspn(text + strlen(TOKEN_PREFIX), ALPHANUMERIC "-_");
  return length >= 20 ? length : 0;
}

void td_hide_tokens(td_error *err) {
  for (char *at = err->text; *at; at++) {
    size_t length = secret_length(at);
    if (!length) continue;
    char *secret = at + strlen(TOKEN_PREFIX);
    memset(secret, '.', 3);
    memmove(secret + 3, secret + length, strlen(secret + length) + 1);
  }
}

static td_status read_name(const td_config *node, td_tenant_policy *policy, td_error *err) {
  const char *name;
  TD_TRY(td_config_text(node, &name, err));
  size_t length = strlen(name);
  if (secret_length(name)) return td_config_fail(node, err, "this is a token, not a name");
  if (!strchr(ALPHANUMERIC, *name) || strspn(name, ALPHANUMERIC "_.-") != length)
    return td_config_fail(node, err,
                          "%s is not a name, which begins with a letter or a digit and has only "
                          "those (in ASCII), '_', '.' and '-'",
                          td_quote(name).text);
  if (length > TD_MAX_TENANT_NAME)
    return td_config_fail(node, err, "the name has %zu characters, and the most is %d", length,
                          TD_MAX_TENANT_NAME);
  memcpy(policy->name, name, length + 1);
  return TD_OK;
}

static int digit_value(char digit) {
  return digit <= '9' ? digit - '0' : tolower(digit) - 'a' + 10;
}

/* No message quotes the text, which may be a secret. */
static td_status read_hash(const td_config *node, td_token_hash *out_hash, td_error *err) {
  static const char of_nothing[] =
      "e3b0c44298fc1c149afbf4c8996fb92427ae41e4649b934ca495991b7852b855";
  const char *text;
  TD_TRY(td_config_text(node, &text, err));
  if (strstr(text, TOKEN_PREFIX))
    return td_config_fail(node, err,
                          "this is the token itself, which only its user should have; put its hash "
                          "here, the 64 hex digits that `tensorctl token` printed with it");
  size_t digits = strspn(text, "0123456789abcdefABCDEF");
  if (text[digits])
    return td_config_fail(node, err,
                          "a SHA-256 hash is %d hex digits, and character %zu is not one",
                          HASH_DIGITS, digits + 1);
  if (digits != HASH_DIGITS)
    return td_config_fail(node, err, "a SHA-256 hash is %d hex digits, and this has %zu",
                          HASH_DIGITS, digits);
  if (!strcasecmp(text, of_nothing))
    return td_config_fail(node, err, "this is the hash of empty text, not of a token");
  for (size_t i = 0; i < sizeof out_hash->bytes; i++)
    out_hash->bytes[i] = (uint8_t)(digit_value(text[2 * i]) * 16 + digit_value(text[2 * i + 1]));
  return TD_OK;
}

/* all is the first policy, and policy the last so far. */
static td_status add_token(const td_config *node, const td_tenant_policy *all,
                           td_tenant_policy *policy, td_error *err) {
  td_token_hash hash;
  TD_TRY(read_hash(node, &hash, err));
  for (const td_tenant_policy *other = all; other <= policy; other++)
    for (int i = 0; i < other->token_count; i++)
      if (!memcmp(&hash, &other->tokens[i], sizeof hash))
        return td_config_fail(node, err, "the tenant %s has this token already", other->name);
  policy->tokens[policy->token_count++] = hash;
  return TD_OK;
}

/* An empty list shuts the tenant out, and leaves it what it holds. */
static td_status read_tokens(const td_config *node, const td_tenant_policy *all,
                             td_tenant_policy *policy, td_error *err) {
  if (node->kind != TD_CONFIG_LIST) return add_token(node, all, policy, err);
  if (node->count) TD_TRY(td_config_list(node, TD_MAX_TOKENS, err));
  for (const td_config *item = node->first; item; item = item->next)
    TD_TRY(add_token(item, all, policy, err));
  return TD_OK;
}

static td_status read_size(const td_config *node, size_t *out_bytes, td_error *err) {
  TD_TRY(td_config_size(node, out_bytes, err));
  if (!node || !*out_bytes || *out_bytes >= TD_KIB) return TD_OK;
  return td_config_fail(node, err, "%s is neither 0 nor at least 1 KiB; a bare number is bytes",
                        td_quote(node->text).text);
}

static td_status read_device_memory(const td_config *node, td_tenant_policy *policy,
                                    td_error *err) {
  if (!strcmp(node->key, "cpu")) return read_size(node, &policy->host_memory, err);
  if (!strcmp(node->key, "cuda")) return read_size(node, &policy->gpu_memory, err);
  for (int index = 0; index < TD_MAX_GPUS; index++) {
    char name[sizeof "cuda:-2147483648"];
    snprintf(name, sizeof name, "cuda:%d", index);
    if (strcmp(node->key, name) != 0) continue;
    struct td_gpu_limit *limit = &policy->gpus[policy->gpu_count++];
    limit->index = index;
    return read_size(node, &limit->memory, err);
  }
  return td_config_fail(node, err,
                        "unknown key; expected cpu, cuda, or cuda:0 to cuda:%d, and then a colon "
                        "and a space",
                        TD_MAX_GPUS - 1);
}

static td_status read_memory(const td_config *node, td_tenant_policy *policy, td_error *err) {
  if (!node || node->kind != TD_CONFIG_MAP) {
    TD_TRY(read_size(node, &policy->host_memory, err));
    policy->gpu_memory = policy->host_memory;
    return TD_OK;
  }
  for (const td_config *child = node->first; child; child = child->next)
    TD_TRY(read_device_memory(child, policy, err));
  return TD_OK;
}

static td_status read_weight(const td_config *node, double *out_weight, td_error *err) {
  TD_TRY(td_config_number(node, out_weight, err));
  if (!node || (*out_weight >= LEAST_WEIGHT && *out_weight <= MOST_WEIGHT)) return TD_OK;
  return td_config_fail(node, err, "%s is not from %g to %g", td_quote(node->text).text,
                        LEAST_WEIGHT, MOST_WEIGHT);
}

static td_status read_limit(const td_config *node, int least, int *limit, td_error *err) {
  int64_t count = *limit;
  TD_TRY(td_config_count(node, least, INT_MAX, &count, err));
  *limit = (int)count;
  return TD_OK;
}

enum {
  NAME,
  TOKENS,
  ANONYMOUS,
  ADMIN,
  WEIGHT,
  MEMORY,
  LEASE,
  QUEUED,
  SESSIONS,
  COMPILATIONS,
  DURABLE,
  KEY_COUNT
};

static const char *const keys[KEY_COUNT + 1] = {[NAME] = "name",
                                                [TOKENS] = "token_sha256",
                                                [ANONYMOUS] = "anonymous",
                                                [ADMIN] = "admin",
                                                [WEIGHT] = "weight",
                                                [MEMORY] = "memory",
                                                [LEASE] = "max_lease",
                                                [QUEUED] = "max_queued",
                                                [SESSIONS] = "max_sessions",
                                                [COMPILATIONS] = "max_compilations",
                                                [DURABLE] = "max_durable"};

static td_status read_identity(const td_config *map, const td_config *const *values,
                               const td_tenant_policy *all, td_tenant_policy *policy,
                               td_error *err) {
  if (!values[NAME]) return td_config_fail(map, err, "a tenant needs a name");
  TD_TRY(read_name(values[NAME], policy, err));
  TD_TRY(td_config_bool(values[ANONYMOUS], &policy->anonymous, err));
  for (const td_tenant_policy *other = all; other < policy; other++) {
    if (!strcmp(other->name, policy->name))
      return td_config_fail(values[NAME], err, "%s is the name of tenants[%td] too", other->name,
                            other - all);
    if (other->anonymous && policy->anonymous)
      return td_config_fail(values[ANONYMOUS], err,
                            "the tenant %s takes the requests with no token already", other->name);
  }
  if (values[TOKENS]) return read_tokens(values[TOKENS], all, policy, err);
  if (policy->anonymous) return TD_OK;
  return td_config_fail(
      map, err, "%s needs a token_sha256, which `tensorctl token` makes, or anonymous: true",
      policy->name);
}

static td_status read_tenant(const td_config *map, const td_tenant_policy *all,
                             td_tenant_policy *policy, td_error *err) {
  const td_config *values[KEY_COUNT], *token = td_config_get(map, "token");
  if (token)
    return td_config_fail(token, err,
                          "unknown key; the file takes only a token's hash, as token_sha256");
  TD_TRY(td_config_fields(map, keys, values, err));
  *policy = td_default_policy();
  TD_TRY(read_identity(map, values, all, policy, err));
  TD_TRY(td_config_bool(values[ADMIN], &policy->admin, err));
  TD_TRY(read_weight(values[WEIGHT], &policy->weight, err));
  TD_TRY(read_memory(values[MEMORY], policy, err));
  TD_TRY(td_config_duration(values[LEASE], false, &policy->max_lease_ns, err));
  TD_TRY(read_limit(values[QUEUED], 1, &policy->max_queued, err));
  TD_TRY(read_limit(values[SESSIONS], 0, &policy->max_sessions, err));
  TD_TRY(read_limit(values[COMPILATIONS], 1, &policy->max_compilations, err));
  return read_size(values[DURABLE], &policy->max_durable_bytes, err);
}

td_status td_config_tenants(const td_config *list, td_arena *arena,
                            const td_tenant_policy **out_policies, size_t *out_count,
                            td_error *err) {
  *out_policies = NULL;
  *out_count = 0;
  if (!list) return TD_OK;
  /* Whoever takes the last tenant out means to shut it out, not to let everyone in. */
  if (list->kind == TD_CONFIG_NULL || (list->kind == TD_CONFIG_LIST && !list->count))
    return td_config_fail(list, err, "there is no tenant; to let everyone in, remove this key");
  /* The directory keeps one place for TD_ANONYMOUS_NAME. */
  TD_TRY(td_config_list(list, TD_MAX_TENANTS - 1, err));
  td_tenant_policy *policies = TD_ARENA_NEW(arena, td_tenant_policy, list->count);
  if (!policies) return td_out_of_memory(err, list->count * sizeof *policies);
  for (const td_config *item = list->first; item; item = item->next)
    TD_TRY(read_tenant(item, policies, &policies[item->index], err));
  *out_policies = policies;
  *out_count = list->count;
  return TD_OK;
}
