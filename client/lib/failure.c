/* Says why a call failed, what to do about it, and whether the daemon may have acted on it. gRPC
 * tells its own causes apart only in their text. One that is not recognised counts as a lost link,
 * which is the cautious reading. */
#include <string.h>

#include "client/lib/channel_internal.h"

#define CA_SETTING "(--ca or TENSORD_CA)"

static bool has(const char *text, const char *part) { return strstr(text, part) != NULL; }

static bool begins(const char *text, const char *part) {
  return !strncmp(text, part, strlen(part));
}

static const char *no_tls_there(const td_channel *channel) {
  return channel->is_unix ? "a Unix socket does not speak TLS; give no CA for it " CA_SETTING
                            ", or use --insecure"
                          : "it does not speak TLS; give the daemon a certificate (`tensorctl "
                            "cert`), or use --insecure on a network that you trust";
}

/* A fault of the settings, which no wait will mend. NULL if it is not known to be one. */
static const char *wrong_setting(const td_channel *channel, const char *cause) {
  if (has(cause, "wrong version number")) return no_tls_there(channel);
  if (has(cause, "not in peer certificate") || has(cause, "Hostname Verification"))
    return "its certificate is not for that name; connect by a name that it has, or add this one "
           "with `tensorctl cert NAME... --force`";
  if (!has(cause, "certificate verify failed")) return NULL;
  return channel->has_ca ? "its certificate is not signed by the CA that was given " CA_SETTING
                           ", or has expired; use the ca.pem that it was made with, or renew it"
                         : "its certificate is not signed by a CA that this system trusts, or has "
                           "expired; give the ca.pem that it was made with " CA_SETTING;
}

/* A daemon hangs up without a word on a client that it cannot accept, but also while it stops. */
static const char *likely_cause(const td_channel *channel, const char *cause) {
  if (has(cause, "Connection refused") || has(cause, "No such file"))
    return "nothing listens there; start tensord, or check the address (--addr or TENSORD_ADDR)";
  bool hung_up = has(cause, "Socket closed") || has(cause, "reset by peer") ||
                 has(cause, "Broken pipe") || has(cause, "andshake read failed") ||
                 has(cause, "andshake write failed") || has(cause, "alert");
  if (!hung_up || channel->reached) return NULL;
  if (!channel->tls)
    return channel->is_unix
               ? NULL
               : "it hung up on plain text, so it probably speaks TLS; give its CA " CA_SETTING
                 ", and not --insecure";
  if (channel->is_unix) return no_tls_there(channel);
  return channel->has_cert
             ? "it hung up, so it probably refuses the client certificate, which must be signed by "
               "its client_ca and not have expired; `tensorctl cert --client NAME` makes one"
             : "it hung up, so it probably wants a client certificate (--cert and --key, or "
               "TENSORD_CERT and TENSORD_KEY); `tensorctl cert --client NAME` makes one";
}

static td_fate explain_unreachable(const td_channel *channel, const char *details, td_error *out) {
  static const char last_error[] = "last error: ";
  const char *cause = strstr(details, last_error), *address = channel->address.text;
  cause = cause ? cause + strlen(last_error) : details;
  const char *wrong = wrong_setting(channel, cause), *over = channel->tls ? " over TLS" : "";
  const char *advice = wrong ? wrong : likely_cause(channel, cause);
  if (advice)
    td_error_set(out, 0, "cannot reach the daemon at %s%s: %s [%s]", address, over, advice, cause);
  else
    td_error_set(out, 0, "cannot reach the daemon at %s%s: %s", address, over, cause);
  return channel->reached && !wrong ? TD_FATE_UNSENT : TD_FATE_FINAL;
}

static td_fate explain_unavailable(td_channel *channel, const char *details, td_error *out) {
  if (begins(details, "failed to connect to all addresses") ||
      begins(details, "DNS resolution failed") || begins(details, "errors resolving"))
    return explain_unreachable(channel, details, out);
  /* A proxy answers so for a daemon that may never have been there. */
  if (!has(details, "header with status") && !has(details, "upstream")) channel->reached = true;
  td_error_set(out, 0, "lost the link to the daemon at %s: %s", channel->address.text, details);
  return channel->reached ? TD_FATE_LOST : TD_FATE_FINAL;
}

/* A proxy whose daemon dies during a reply ends the stream with no status, or resets it. */
static bool was_cut_off(grpc_status_code code, const char *details) {
  return (code == GRPC_STATUS_UNKNOWN || code == GRPC_STATUS_INTERNAL ||
          code == GRPC_STATUS_CANCELLED) &&
         (begins(details, "Stream removed") || has(details, "RST_STREAM"));
}

static td_fate explain_refusal(const td_exchange *exchange, const char *details, td_error *out) {
  const td_channel *channel = exchange->channel;
  const char *cure = "";
  if (exchange->code == GRPC_STATUS_UNAUTHENTICATED)
    cure = GRPC_SLICE_IS_EMPTY(channel->authorization)
               ? "; its admin makes one with `tensorctl token`"
           : channel->token_is_hash
               ? "; it looks like a token_sha256, so send the token itself, which begins with tdk_"
               : "; check --token-file or TENSORD_TOKEN, or ask its admin for a new one";
  td_error_set(out, 0, "%s%s", details, cure);
  /* The call may be the cause, and each fault costs every tenant its tensors. */
  if (!strcmp(exchange->reason, td_reason_name(TD_REASON_DEVICE_FAULT))) return TD_FATE_FINAL;
  if (!strcmp(exchange->reason, td_reason_name(TD_REASON_MODEL_UNAVAILABLE))) return TD_FATE_FINAL;
  bool busy = exchange->code == GRPC_STATUS_UNAVAILABLE ||
              !strcmp(exchange->reason, td_reason_name(TD_REASON_QUEUE_FULL));
  return busy ? TD_FATE_BUSY : TD_FATE_FINAL;
}

td_outcome td_exchange_failure(const td_exchange *exchange, td_error *text) {
  char details[sizeof text->text];
  td_copy_slice_text(details, sizeof details, exchange->details);
  const char *address = exchange->channel->address.text;
  grpc_status_code code = exchange->code;
  if (!exchange->reason[0] && !exchange->cancelled && was_cut_off(code, details))
    code = GRPC_STATUS_UNAVAILABLE;
  td_fate fate = TD_FATE_FINAL;
  if (exchange->reason[0])
    fate = explain_refusal(exchange, details, text);
  else if (code == GRPC_STATUS_OK)
    td_error_set(text, 0, "the server at %s sent no reply", address);
  else if (code == GRPC_STATUS_DEADLINE_EXCEEDED)
    td_error_set(text, 0, "no reply from %s within the timeout", address);
  else if (code == GRPC_STATUS_CANCELLED)
    td_error_set(text, 0, "the call to %s was cancelled", address);
  else if (code == GRPC_STATUS_UNAVAILABLE)
    fate = explain_unavailable(exchange->channel, details, text);
  else
    td_error_set(text, 0, "the call to %s failed: %s", address, details);
  bool known = code > GRPC_STATUS_OK && code <= GRPC_STATUS_UNAUTHENTICATED;
  return (td_outcome){known ? (td_status)code : TD_UNKNOWN, NULL, exchange->reason, text->text,
                      fate};
}
