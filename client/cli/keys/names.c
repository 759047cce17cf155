#include "client/cli/keys/names.h"

#include <arpa/inet.h>
#include <ctype.h>
#include <stdio.h>
#include <string.h>

#include "kernels/base/text.h"

#define DIGITS "0123456789"
#define WORD "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ_-" DIGITS

enum { MAX_USER_NAME = 63, MAX_LABEL = 63, MAX_HOST = 253 };

td_status td_check_user_name(const char *name, td_error *err) {
  size_t length = strspn(name, WORD ".");
  if (isalnum((unsigned char)*name) && !name[length] && length <= MAX_USER_NAME) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "%s cannot be a name: use up to %d letters, digits, '_', '.' and '-', and begin "
                 "with a letter or a digit",
                 td_quote(name).text, MAX_USER_NAME);
}

static bool read_ip(const char *word, td_host *out) {
  size_t length = strlen(word);
  int brackets = word[0] == '[' && word[length - 1] == ']';
  char bare[sizeof out->text];
  snprintf(bare, sizeof bare, "%.*s", (int)length - 2 * brackets, word + brackets);
  int family = strchr(bare, ':') ? AF_INET6 : AF_INET;
  struct in6_addr address;
  return inet_pton(family, bare, &address) == 1 &&
         inet_ntop(family, &address, out->text, sizeof out->text);
}

static const char *fault_of_name(const char *name) {
  if (strpbrk(name, ":/")) return "give the host alone, with no port, scheme or path";
  if (strchr(name, ',')) return "put spaces between names, not commas";
  if (strlen(name) > MAX_HOST) return "it has over 253 characters";
  for (const char *label = strncmp(name, "*.", 2) ? name : name + 2;; label++) {
    size_t length = strspn(label, WORD);
    if (label[length] && label[length] != '.')
      return "use ASCII letters, digits, '-' and '.', and the xn-- form of any other name";
    if (!length || length > MAX_LABEL) return "each part between dots needs 1 to 63 characters";
    if (!label[length])
      return strspn(label, DIGITS) == length ? "it ends in a number, yet is no valid address"
                                             : NULL;
    label += length;
  }
}

td_status td_host_parse(const char *word, td_host *out_host, td_error *err) {
  *out_host = (td_host){0};
  if ((out_host->is_ip = read_ip(word, out_host))) {
    if (strcmp(out_host->text, "0.0.0.0") != 0 && strcmp(out_host->text, "::") != 0) return TD_OK;
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "%s is for listening; give the names and addresses that clients connect to",
                   out_host->text);
  }
  const char *fault = fault_of_name(word);
  if (fault)
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is no host name or IP address: %s",
                   td_quote(word).text, fault);
  for (size_t i = 0; word[i]; i++) out_host->text[i] = (char)tolower((unsigned char)word[i]);
  return TD_OK;
}
