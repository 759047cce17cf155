#include "proto/wire/address.h"

#include <arpa/inet.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "kernels/base/text.h"

#define DIGITS "0123456789"
#define NAME_CHARACTERS "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "-._"

static td_status refuse(const char *text, const char *problem, td_error *err) {
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the address %s %s; write HOST:PORT, [IPv6]:PORT or unix:PATH",
                 td_quote(text).text, problem);
}

static td_status parse_unix(const char *text, td_address *address, td_error *err) {
  const char *path = text + strlen("unix:");
  if (!strncmp(path, "///", 3)) path += 2;
  size_t length = strlen(path);
  if (!length) return refuse(text, "has no path", err);
  if (length > TD_MAX_SOCKET_PATH)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the socket path %s has %zu bytes, and the system's limit is %d",
                   td_quote(path).text, length, TD_MAX_SOCKET_PATH);
  address->is_unix = true;
  memcpy(address->path, path, length + 1);
  return TD_OK;
}

/* A link-local address may end with its interface: fe80::1%eth0. */
static bool parse_ipv6(const char *host, struct in6_addr *out_ip) {
  char bare[INET6_ADDRSTRLEN] = "";
  size_t length = strcspn(host, "%");
  if (length >= sizeof bare) return false;
  memcpy(bare, host, length);
  const char *zone = host + length + (host[length] == '%');
  return inet_pton(AF_INET6, bare, out_ip) == 1 && !zone[strspn(zone, NAME_CHARACTERS)];
}

td_status td_address_parse(const char *text, td_address *out_address, td_error *err) {
  *out_address = (td_address){0};
  if (!strncmp(text, "unix:", strlen("unix:"))) return parse_unix(text, out_address, err);
  if (strstr(text, "://")) return refuse(text, "is a URL", err);

  const char *colon = strrchr(text, ':');
  if (!colon || !colon[1] || strchr(colon, ']')) return refuse(text, "has no port", err);
  size_t digits = strspn(colon + 1, DIGITS);
  long port = strtol(colon + 1, NULL, 10);
  if (colon[1 + digits] || port > UINT16_MAX)
    return refuse(text, "has a port that is not a number from 0 to 65535", err);
  out_address->port = (int)port;

  bool bracketed = text[0] == '[' && colon[-1] == ']';
  size_t length = (size_t)(colon - text) - (bracketed ? 2 : 0);
  if (!length) return refuse(text, "has no host", err);
  if (length >= sizeof out_address->host) return refuse(text, "has too long a host", err);
  char *host = memcpy(out_address->host, text + bracketed, length);
  struct in6_addr ip;
  if (bracketed ? !parse_ipv6(host, &ip) : host[strspn(host, NAME_CHARACTERS)] != '\0')
    return refuse(text, "has an invalid host", err);
  return TD_OK;
}

bool td_address_is_loopback(const td_address *address) {
  if (address->is_unix || !strcasecmp(address->host, "localhost")) return true;
  uint8_t v4[4];
  if (inet_pton(AF_INET, address->host, v4) == 1) return v4[0] == 127;
  struct in6_addr v6;
  return parse_ipv6(address->host, &v6) &&
         (IN6_IS_ADDR_LOOPBACK(&v6) || (IN6_IS_ADDR_V4MAPPED(&v6) && v6.s6_addr[12] == 127));
}

td_address_text td_format_address(const td_address *address) {
  td_address_text out;
  if (address->is_unix)
    snprintf(out.text, sizeof out.text, "unix:%s", address->path);
  else if (strchr(address->host, ':'))
    snprintf(out.text, sizeof out.text, "[%s]:%d", address->host, address->port);
  else
    snprintf(out.text, sizeof out.text, "%s:%d", address->host, address->port);
  return out;
}

td_address_text td_format_address_uri(const td_address *address) {
  if (!address->is_unix) return td_format_address(address);
  td_address_text out = {"unix:"};
  size_t used = strlen(out.text);
  for (const char *c = address->path; *c; c++) {
    /* Two slashes at the start would begin a URI's authority. */
    if (strchr(NAME_CHARACTERS, *c) || (*c == '/' && c != address->path + 1))
      out.text[used++] = *c;
    else
      used += (size_t)snprintf(out.text + used, sizeof "%NN", "%%%02X", (unsigned char)*c);
  }
  return out;
}
