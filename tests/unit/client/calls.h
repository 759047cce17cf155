/* What the tests of libtensord share. */
#ifndef TD_TESTS_CALLS_H
#define TD_TESTS_CALLS_H

#include <semaphore.h>
#include <tensord.h>

#include "tests/harness/check.h"

extern const char *daemon_address;
extern const tensord_call_options plain;

/* These free the error. */
void expect(tensord_error *error, tensord_code code, const char *part);
void expect_reason(tensord_error *error, const char *reason);
void succeed(tensord_error *error);

tensord_client *connect_to(const char *address);
tensord_client *connect_with(tensord_connect_options options);

/* Frees the request, and gives the reply only if out_reply is not NULL. */
tensord_error *call(tensord_client *client, tensord_request *request, tensord_call_options options,
                    tensord_reply **out_reply);

tensord_request *addition(int64_t a, int64_t b);

/* Frees the reply. Gives -1 for none. */
int64_t take_integer(tensord_reply *reply);

tensord_ref new_handle(void);
void put_integer(tensord_client *client, tensord_ref as, int64_t value);
int64_t get_integer(tensord_client *client, tensord_ref tensor);

/* Fills bytes with a pattern that does not repeat from chunk to chunk. */
void fill(uint8_t *data, size_t bytes, unsigned seed);

/* Has tests/e2e/test_c_resident.py do something to the daemon, and waits until it is done. */
void order(const char *deed);

void pause_ms(int milliseconds);

/* Callbacks only take notes, since cmocka's checks belong to the main thread. */
typedef struct {
  int calls;
  int64_t value;
  tensord_error *error;
} outcome;

extern sem_t ended;

/* A callback that fills in an outcome and posts ended. */
void note(void *context, tensord_reply *reply, tensord_error *error);

/* The state is a client of the daemon. */
int set_up(void **state);
int tear_down(void **state);

#endif
