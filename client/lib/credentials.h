/* Reads and checks what a client proves itself with, and what it trusts. */
#ifndef TD_CLIENT_CREDENTIALS_H
#define TD_CLIENT_CREDENTIALS_H

#include "kernels/base/status.h"
#include "kernels/base/text.h"

enum { TD_MAX_TOKEN_BYTES = 4096 }; /* All of a call's headers must fit in 8 KiB. */

TD_MUST_USE td_status td_trim_token(const char *token, char out_token[TD_MAX_TOKEN_BYTES + 1],
                                    td_error *err);

/* In PEM form. The data of one that was not given is NULL. */
typedef struct {
  td_text ca, cert, key;
} td_tls_files;

/* Any path may be NULL. Start from {0}, and free it whether or not this succeeds. */
TD_MUST_USE td_status td_tls_files_read(const char *ca_path, const char *cert_path,
                                        const char *key_path, td_tls_files *files, td_error *err);
void td_tls_files_free(td_tls_files *files);

#endif
