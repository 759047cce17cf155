#include <errno.h>
#include <limits.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>
#include <sys/stat.h>

#include "client/cli/keys/certificate.h"
#include "client/cli/keys/new_files.h"
#include "client/cli/terminal.h"

enum { CLIENT, FOLDER, DAYS, FORCE };

/* Apple's systems refuse a server's certificate that lasts over 825 days. */
enum { DEFAULT_DAYS = 820, CA_DAYS = 3653, MAX_DAYS = 36525, MAX_HOSTS = 100 };

/* TLS covers a daemon's loopback listeners too. */
static const char *const own_hosts[] = {"localhost", "127.0.0.1", "::1"};

typedef struct {
  char certificate[PATH_MAX], key[PATH_MAX];
} file_pair;

typedef struct {
  const td_command_line *line;
  td_identity_spec spec;
  td_host hosts[MAX_HOSTS + TD_COUNTOF(own_hosts)];
  file_pair ca_files, files;
  td_identity ca, made;
  bool new_ca;
} order;

static td_identity_paths paths_of(const file_pair *pair) {
  return (td_identity_paths){pair->certificate, pair->key};
}

static td_status name_files(const char *folder, const char *stem, file_pair *out, td_error *err) {
  if (!folder) folder = "";
  const char *slash = *folder && folder[strlen(folder) - 1] != '/' ? "/" : "";
  snprintf(out->key, PATH_MAX, "%s%s%s.key", folder, slash, stem);
  if (snprintf(out->certificate, PATH_MAX, "%s%s%s.pem", folder, slash, stem) < PATH_MAX)
    return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "--dir is too long for a path");
}

static td_status add_host(order *o, const char *word, td_error *err) {
  td_host *host = &o->hosts[o->spec.host_count];
  TD_TRY(td_host_parse(word, host, err));
  for (const td_host *earlier = o->hosts; earlier < host; earlier++)
    if (!strcmp(earlier->text, host->text)) return TD_OK;
  o->spec.host_count++;
  return TD_OK;
}

static td_status read_hosts(order *o, td_error *err) {
  if (o->line->word_count > MAX_HOSTS)
    return td_fail(err, TD_INVALID_ARGUMENT, "%zu names are over the limit of %d",
                   o->line->word_count, MAX_HOSTS);
  for (size_t i = 0; i < o->line->word_count; i++) TD_TRY(add_host(o, o->line->words[i], err));
  for (size_t i = 0; i < TD_COUNTOF(own_hosts); i++) TD_TRY(add_host(o, own_hosts[i], err));
  o->spec.hosts = o->hosts;
  o->spec.name = o->hosts[0].text;
  return TD_OK;
}

static td_status read_client(order *o, td_error *err) {
  const char *name = o->spec.name = o->line->words[0];
  if (o->line->word_count > 1)
    return td_fail(err, TD_INVALID_ARGUMENT, "a client's certificate has one name");
  if (!strcasecmp(name, "ca") || !strcasecmp(name, "server"))
    return td_fail(err, TD_INVALID_ARGUMENT, "a client named %s would take the files of that name",
                   name);
  return td_check_user_name(name, err);
}

static td_status read_order(order *o, td_error *err) {
  const td_command_line *line = o->line;
  bool client = line->flags[CLIENT];
  int64_t days = DEFAULT_DAYS;
  TD_TRY(td_flag_count(line, DAYS, 1, MAX_DAYS, &days, err));
  o->spec = (td_identity_spec){client ? TD_ROLE_CLIENT : TD_ROLE_SERVER, .days = (int)days};
  TD_TRY(client ? read_client(o, err) : read_hosts(o, err));
  if (line->flags[FOLDER] && !*line->flags[FOLDER])
    return td_fail(err, TD_INVALID_ARGUMENT, "--dir is empty");
  TD_TRY(name_files(line->flags[FOLDER], "ca", &o->ca_files, err));
  return name_files(line->flags[FOLDER], client ? o->spec.name : "server", &o->files, err);
}

static td_status find_or_make_ca(order *o, td_error *err) {
  o->new_ca = td_check_absent(o->ca_files.certificate, err) == TD_OK &&
              td_check_absent(o->ca_files.key, err) == TD_OK;
  if (!o->new_ca) return td_ca_load(paths_of(&o->ca_files), &o->ca, err);
  const char *folder = o->line->flags[FOLDER];
  if (folder && mkdir(folder, 0777) != 0 && errno != EEXIST)
    return td_fail(err, TD_FAILED_PRECONDITION, "cannot make the folder %s: %s",
                   td_quote(folder).text, strerror(errno));
  const td_identity_spec spec = {TD_ROLE_CA, .days = TD_MAX(CA_DAYS, o->spec.days)};
  TD_TRY(td_identity_make(&spec, NULL, &o->ca, err));
  return td_identity_save(&o->ca, paths_of(&o->ca_files), false, err);
}

static td_status issue(order *o, td_error *err) {
  bool replace = o->line->flags[FORCE];
  if (!replace) TD_TRY(td_check_absent(o->files.certificate, err));
  if (!replace) TD_TRY(td_check_absent(o->files.key, err));
  TD_TRY(find_or_make_ca(o, err));
  TD_TRY(td_identity_make(&o->spec, &o->ca, &o->made, err));
  return td_identity_save(&o->made, paths_of(&o->files), replace, err);
}

static td_exit print_json(const order *o) {
  json_t *names = o->spec.host_count ? json_array() : json_pack("[s]", o->spec.name);
  for (size_t i = 0; i < o->spec.host_count; i++)
    names = td_json_push(names, json_string(o->hosts[i].text));
  return td_put_json(
      json_pack("{s:o,s:o,s:b,s:o,s:o,s:o,s:s}", "ca", td_json_text(o->ca_files.certificate),
                "ca_key", td_json_text(o->ca_files.key), "new_ca", o->new_ca, "cert",
                td_json_text(o->files.certificate), "key", td_json_text(o->files.key), "names",
                names, "expires", td_identity_expiry(&o->made).text));
}

static void print_path(const char *before, const char *path) {
  fputs(before, stdout);
  td_put_text(stdout, path, 0);
}

/* The config may lie in another folder, so the path is absolute. YAML reads a JSON string. */
static void print_key(const char *key, const char *path) {
  char *absolute = realpath(path, NULL);
  json_t *value = td_json_text(absolute ? absolute : path);
  printf("  %s: ", key);
  json_dumpf(value, stdout, JSON_ENCODE_ANY);
  putchar('\n');
  json_decref(value);
  free(absolute);
}

static void print_text(const order *o) {
  print_path(o->new_ca ? "Made a CA: " : "Used the CA in ", o->ca_files.certificate);
  print_path(" and ", o->ca_files.key);
  print_path(". Keep that key to yourself.\nMade ", o->files.certificate);
  print_path(" and ", o->files.key);
  printf(", valid until %s, for %s", td_identity_expiry(&o->made).text, o->spec.name);
  for (size_t i = 1; i < o->spec.host_count; i++) printf(", %s", o->hosts[i].text);
  if (o->spec.role == TD_ROLE_SERVER) {
    print_path(".\nEach client needs a copy of ", o->ca_files.certificate);
    puts(", as --ca or TENSORD_CA. Put this in the daemon's config:\n\ntls:");
    print_key("cert", o->files.certificate);
    print_key("key", o->files.key);
  } else {
    puts(
        ".\nThe client gives them as --cert and --key, or TENSORD_CERT and TENSORD_KEY.\n"
        "For the daemon to ask for them, add this to tls in its config:\n");
    print_key("client_ca", o->ca_files.certificate);
  }
}

static td_exit run(const td_command_line *line) {
  td_error err;
  order o = {.line = line};
  if (read_order(&o, &err) != TD_OK) return td_report_usage(line, &err);
  td_status status = issue(&o, &err);
  td_exit outcome = TD_EXIT_DONE;
  if (status != TD_OK)
    outcome = td_report_failure(line, status, &err);
  else if (td_wants_json(line))
    outcome = print_json(&o);
  else
    print_text(&o);
  td_identity_free(&o.ca);
  td_identity_free(&o.made);
  return outcome;
}

const td_command td_cert_command = {
    .name = "cert",
    .arguments = "NAME...",
    .summary = "Make a certificate for a daemon or a client, signed by the lab's own CA",
    .details =
        "\nGive every host name and IP address that clients connect to; loopback is added.\n"
        "It writes server.pem and server.key, and makes the CA, ca.pem and ca.key, unless that is\n"
        "there. It needs no daemon.\n",
    .examples =
        "  tensorctl cert gpubox.lab 10.0.0.5\n"
        "  tensorctl cert --client alice\n"
        "  tensorctl cert gpubox.lab --dir /etc/tensord --force\n",
    .flags =
        (const td_flag[]){
            [CLIENT] = {"--client", .help = "Make a client's certificate: NAME.pem and NAME.key"},
            [FOLDER] = {"--dir", "DIR", .help = "Where the CA and the new files are (here)"},
            [DAYS] = {"--days", "N", .help = "How long it is valid (820)"},
            [FORCE] = {"--force", NULL, "Replace the certificate and its key, but never the CA",
                       .alias = "-f"},
            {0}},
    .min_words = 1,
    .max_words = SIZE_MAX,
    .run = run,
};
