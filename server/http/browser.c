#include "server/http/browser.h"

#include <arpa/inet.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <unistd.h>

#include "kernels/base/text.h"

/* The daemon has no pages, so no origin is its own. "none" is an address that the user typed. */
td_status td_http_check_site(const char *origin, const char *fetch_site, td_error *err) {
  if (origin)
    return td_refuse(err, FORBIDDEN, "web pages may not call the daemon (Origin: %s)",
                     td_quote(origin).text);
  if (fetch_site && strcasecmp(fetch_site, "none") != 0)
    return td_refuse(err, FORBIDDEN, "web pages may not call the daemon (Sec-Fetch-Site: %s)",
                     td_quote(fetch_site).text);
  return TD_OK;
}

static bool is_own_name(const char *name, const td_address *listener) {
  struct in_addr numeric;
  char own[HOST_NAME_MAX + 1] = "";
  if (inet_pton(AF_INET, name, &numeric) == 1 || !strcasecmp(name, "localhost") ||
      !strcasecmp(name, listener->host) ||
      (!gethostname(own, sizeof own - 1) && !strcasecmp(name, own)))
    return true;
  /* A name with no dot, such as a container's, is resolved by the local network, which can reach
   * such a listener anyway. */
  return !strchr(name, '.') && !td_address_is_loopback(listener);
}

/* Browsers always send a Host, cannot reach a Unix socket, and put only IPv6 in brackets. */
td_status td_http_check_host(const char *host, const td_address *listener, td_error *err) {
  if (!host || listener->is_unix || host[0] == '[') return TD_OK;
  char name[sizeof listener->host];
  size_t length = strcspn(host, ":");
  snprintf(name, sizeof name, "%.*s", (int)length, host);
  if (length < sizeof name && is_own_name(name, listener)) return TD_OK;
  return td_refuse(err, FORBIDDEN,
                   "the Host %s could be a web page's own name; use an IP address, localhost or "
                   "the name in --http, or a token or TLS",
                   td_quote(host).text);
}
