#include "server/daemon/check.h"

#include <errno.h>
#include <libgen.h>
#include <limits.h>
#include <netdb.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "server/daemon/plugins.h"
#include "server/durable/folder.h"
#include "server/http/library.h"
#include "server/http/tls.h"
#include "server/model/model.h"

td_status td_options_load_tls(const td_options *options, td_tls **out_tls, td_error *err) {
  *out_tls = NULL;
  td_tls_files files = {options->tls_cert, options->tls_key, options->tls_client_ca};
  return files.cert || files.key || files.client_ca ? td_tls_load(&files, out_tls, err) : TD_OK;
}

static td_status refuse(const td_address *address, const char *cause, td_error *err) {
  return td_fail(err, TD_FAILED_PRECONDITION, "cannot listen on %s: %s",
                 td_format_address(address).text, cause);
}

static td_status resolve(const td_address *address, struct addrinfo **out_all, td_error *err) {
  struct addrinfo hints = {.ai_socktype = SOCK_STREAM};
  int failure = getaddrinfo(address->host, NULL, &hints, out_all);
  return failure ? refuse(address, gai_strerror(failure), err) : TD_OK;
}

static td_status find_exposed(const td_address *address, bool *out_exposed, td_error *err) {
  *out_exposed = false;
  if (address->is_unix) return TD_OK;
  struct addrinfo *all;
  TD_TRY(resolve(address, &all, err));
  for (const struct addrinfo *found = all; found; found = found->ai_next) {
    td_address numeric = {0};
    *out_exposed |= getnameinfo(found->ai_addr, found->ai_addrlen, numeric.host,
                                sizeof numeric.host, NULL, 0, NI_NUMERICHOST) ||
                    !td_address_is_loopback(&numeric);
  }
  freeaddrinfo(all);
  return TD_OK;
}

static void warn_of_exposure(const td_options *options, const char *address) {
  bool open = !options->tenant_count;
  for (size_t i = 0; i < options->tenant_count; i++) open |= options->tenants[i].anonymous;
  if (open && !options->tls_client_ca)
    td_log(TD_LOG_WARNING, "anyone who can reach %s may use this daemon", address);
  if (options->tenant_count && !options->tls_cert)
    td_log(TD_LOG_WARNING, "tokens and tensors travel to %s unencrypted", address);
}

td_status td_check_exposure(const td_options *options, bool *out_exposed, td_error *err) {
  const char *missing = !options->tenant_count ? options->tls_cert ? "tenants" : "TLS and tenants"
                        : options->tls_cert    ? NULL
                                               : "TLS";
  *out_exposed = false;
  for (int i = 0; i < td_address_count(options); i++) {
    td_address_text address = td_format_address(td_address_at(options, i));
    bool exposed;
    TD_TRY(find_exposed(td_address_at(options, i), &exposed, err));
    if (!exposed) continue;
    if (missing && !options->insecure)
      return td_fail(err, TD_FAILED_PRECONDITION,
                     "cannot listen on %s: other hosts could reach it, so it needs %s in the file "
                     "of --config; or use a loopback address, or allow it with --insecure",
                     address.text, missing);
    warn_of_exposure(options, address.text);
    *out_exposed = true;
  }
  return TD_OK;
}

/* Binding to port 0 tells whether the address is this host's, and takes no connection. */
static td_status check_host(const td_address *address, td_error *err) {
  struct addrinfo *all;
  TD_TRY(resolve(address, &all, err));
  int failure = EADDRNOTAVAIL;
  for (const struct addrinfo *found = all; found && failure; found = found->ai_next) {
    int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    failure = fd < 0 || bind(fd, found->ai_addr, found->ai_addrlen) ? errno : 0;
    if (fd >= 0) close(fd);
  }
  freeaddrinfo(all);
  return failure ? refuse(address, strerror(failure), err) : TD_OK;
}

/* Returns 0 or an errno. */
static int check_folder(const char *path) {
  struct stat info;
  if (stat(path, &info)) return errno;
  if (!S_ISDIR(info.st_mode)) return ENOTDIR;
  return access(path, W_OK | X_OK) ? errno : 0;
}

static td_status check_socket(const td_address *address, td_error *err) {
  struct stat info;
  if (!lstat(address->path, &info) && !S_ISSOCK(info.st_mode))
    return refuse(address, "the path exists and is not a socket", err);
  td_address scratch = *address;
  int failure = check_folder(dirname(scratch.path));
  if (!failure) return TD_OK;
  return td_fail(err, TD_FAILED_PRECONDITION, "cannot listen on %s: its folder: %s",
                 td_format_address(address).text, strerror(failure));
}

static bool is_wildcard(const td_address *address) {
  return !strcmp(address->host, "0.0.0.0") || !strcmp(address->host, "::");
}

static bool collide(const td_address *a, const td_address *b) {
  if (a->is_unix || b->is_unix) return a->is_unix == b->is_unix && !strcmp(a->path, b->path);
  return a->port && a->port == b->port &&
         (!strcmp(a->host, b->host) || is_wildcard(a) || is_wildcard(b));
}

static td_status check_address(const td_options *options, int index, td_error *err) {
  const td_address *address = td_address_at(options, index);
  for (int i = 0; i < index; i++)
    if (collide(td_address_at(options, i), address))
      return refuse(address, "an earlier address of this daemon takes it", err);
  return address->is_unix ? check_socket(address, err) : check_host(address, err);
}

/* A start makes the folder, and those above it. */
static td_status check_state_dir(const char *path, td_error *err) {
  char copy[PATH_MAX], *nearest = copy;
  snprintf(copy, sizeof copy, "%s", path);
  int failure;
  while ((failure = check_folder(nearest)) == ENOENT && strcmp(nearest, ".") != 0)
    nearest = dirname(nearest);
  td_status status =
      failure ? td_fail(err, TD_FAILED_PRECONDITION, "cannot write to it: %s", strerror(failure))
              : td_folder_check(path, err);
  if (status != TD_OK) td_error_prefix(err, "--state-dir %s", path);
  return status;
}

/* HTTP has libraries of its own, which are loaded late and read the certificates again. */
static td_status check_http(const td_tls *tls, td_error *err) {
  TD_TRY(td_http_load(err));
  td_http_tls *converted = NULL;
  if (tls) TD_TRY(td_http_tls_create(tls->cert, tls->key, tls->client_ca, &converted, err));
  td_http_tls_release(converted);
  return TD_OK;
}

td_status td_check_start(const td_options *options, td_error *err) {
  td_tls *tls;
  bool exposed;
  TD_TRY(td_load_plugins(options, &(td_plugin_files){0}, err));
  TD_TRY(td_options_load_tls(options, &tls, err));
  td_status status = options->serves_http ? check_http(tls, err) : TD_OK;
  td_tls_release(tls);
  TD_TRY(status);
  TD_TRY(td_check_exposure(options, &exposed, err));
  for (int i = 0; i < td_address_count(options); i++) TD_TRY(check_address(options, i, err));
  if (options->state_dir) TD_TRY(check_state_dir(options->state_dir, err));
  if (options->models) TD_TRY(td_repository_check(options->models, options->model_name, err));
  return td_device_choice_check(&options->devices, err);
}
