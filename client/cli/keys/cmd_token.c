#include <errno.h>
#include <openssl/evp.h>
#include <openssl/sha.h>
#include <string.h>
#include <unistd.h>

#include "client/cli/keys/names.h"
#include "client/cli/keys/new_files.h"
#include "client/cli/terminal.h"

enum { OUTPUT, FORCE, ADMIN };
enum { RANDOM_BYTES = 32 };

typedef struct {
  char text[64], sha256[2 * SHA256_DIGEST_LENGTH + 1];
} token;

static td_status make_token(token *out, td_error *err) {
  unsigned char bytes[RANDOM_BYTES], digest[SHA256_DIGEST_LENGTH];
  if (getentropy(bytes, sizeof bytes) != 0)
    return td_fail(err, TD_INTERNAL, "no random bytes for a token: %s", strerror(errno));
  char *digits = stpcpy(out->text, "tdk_");
  EVP_EncodeBlock((unsigned char *)digits, bytes, sizeof bytes);
  for (char *c = digits; *c; c++) { /* From base64 to base64url. */
    if (*c == '+') *c = '-';
    if (*c == '/') *c = '_';
  }
  digits[strcspn(digits, "=")] = '\0';
  if (!SHA256((const unsigned char *)out->text, strlen(out->text), digest))
    return td_fail(err, TD_INTERNAL, "OpenSSL has no SHA-256");
  for (size_t i = 0; i < sizeof digest; i++) snprintf(out->sha256 + 2 * i, 3, "%02x", digest[i]);
  return TD_OK;
}

static td_status save(const token *made, const char *path, bool replace, td_error *err) {
  char line[sizeof made->text + 1];
  snprintf(line, sizeof line, "%s\n", made->text);
  return td_write_new_files(&(td_new_file){path, line, .secret = true}, 1, replace, err);
}

static td_exit run(const td_command_line *line) {
  const char *name = line->word_count ? line->words[0] : "default", *path = line->flags[OUTPUT];
  td_error err;
  if (td_check_user_name(name, &err) != TD_OK) return td_report_usage(line, &err);
  token made;
  td_status status = make_token(&made, &err);
  if (status == TD_OK && path) status = save(&made, path, line->flags[FORCE], &err);
  if (status != TD_OK) return td_report_failure(line, status, &err);

  char yaml[256];
  snprintf(yaml, sizeof yaml, "tenants:\n  - name: \"%s\"\n    token_sha256: \"%s\"\n%s", name,
           made.sha256, line->flags[ADMIN] ? "    admin: true\n" : "");
  if (td_wants_json(line))
    return td_put_json(json_pack("{s:s,s:o,s:s,s:s}", "name", name, path ? "token_file" : "token",
                                 td_json_text(path ? path : made.text), "token_sha256", made.sha256,
                                 "yaml", yaml));
  if (!path)
    printf(
        "token:        %s\ntoken_sha256: %s\n\n"
        "The token is shown only now. Its user sets TENSORD_TOKEN to it, or gives --token-file.\n"
        "The daemon needs only the hash. Put this in its config, and send it SIGHUP:\n\n",
        made.text, made.sha256);
  fputs(yaml, stdout);
  return TD_EXIT_DONE;
}

const td_command td_token_command = {
    .name = "token",
    .arguments = "[TENANT]",
    .summary = "Make a token, and the lines that admit it in the daemon's config",
    .details = "\nIt needs no daemon. With -o, only those lines are printed.\n",
    .examples =
        "  tensorctl token alice\n"
        "  tensorctl token ops --admin -o ops.token\n",
    .flags =
        (const td_flag[]){
            [OUTPUT] = {"--output", "FILE", "Write the token to a new file that only you can read",
                        .alias = "-o"},
            [FORCE] = {"--force", NULL, "Replace that file if it is there", .alias = "-f"},
            [ADMIN] = {"--admin", .help = "Make the tenant an admin"},
            {0}},
    .max_words = 1,
    .run = run,
};
