/* libtensord: the C client of the tensord daemon.
 *
 * Build a request, call it on a client, and read the reply. A function that can fail returns NULL
 * on success, and otherwise an error for the caller to free. Each _free function takes NULL too.
 * A string or an object that an accessor returns lives as long as the object it came from.
 *
 * Any number of threads may use one client at once. They may also share a request once it is built,
 * and a reply, an info or an error until it is freed. A client does not survive fork(). */
#ifndef TENSORD_H
#define TENSORD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#if defined(__GNUC__)
#define TENSORD_API __attribute__((visibility("default")))
#define TENSORD_MUST_USE __attribute__((warn_unused_result))
#else
#define TENSORD_API
#define TENSORD_MUST_USE
#endif

/* The library's version, such as "0.1.0". */
TENSORD_API const char *tensord_version(void);

/* Errors */

/* The values are gRPC's. */
typedef enum tensord_code {
  TENSORD_OK = 0,
  TENSORD_CANCELLED = 1,
  TENSORD_UNKNOWN = 2,
  TENSORD_INVALID_ARGUMENT = 3,
  TENSORD_DEADLINE_EXCEEDED = 4,
  TENSORD_NOT_FOUND = 5,
  TENSORD_ALREADY_EXISTS = 6,
  TENSORD_PERMISSION_DENIED = 7,
  TENSORD_RESOURCE_EXHAUSTED = 8,
  TENSORD_FAILED_PRECONDITION = 9,
  TENSORD_ABORTED = 10,
  TENSORD_OUT_OF_RANGE = 11,
  TENSORD_UNIMPLEMENTED = 12,
  TENSORD_INTERNAL = 13,
  TENSORD_UNAVAILABLE = 14,
  TENSORD_DATA_LOSS = 15,
  TENSORD_UNAUTHENTICATED = 16
} tensord_code;

typedef struct tensord_error tensord_error;

/* "INVALID_ARGUMENT" */
TENSORD_API const char *tensord_code_name(tensord_code code);

/* For NULL these give TENSORD_OK and empty strings. A reason, such as "QUEUE_FULL", is finer than
 * the code and as stable; the message is for people. */
TENSORD_API tensord_code tensord_error_code(const tensord_error *error);
TENSORD_API const char *tensord_error_reason(const tensord_error *error);
TENSORD_API const char *tensord_error_message(const tensord_error *error);
TENSORD_API void tensord_error_free(tensord_error *error);

/* Clients
 *
 * An options struct begins with its size, and zero is every other member's default:
 *     tensord_connect_options options = {.size = sizeof options, .address = "gpubox:7411"};
 * So a program keeps working with a later library, whose structs are longer. NULL in place of the
 * struct takes every default. */

typedef struct tensord_client tensord_client;

typedef struct tensord_connect_options {
  size_t size;
  const char *address; /* HOST:PORT or unix:PATH. Default: $TENSORD_ADDR, or 127.0.0.1:7411. */
  const char *token;   /* Default: $TENSORD_TOKEN. "" sends none. */
  const char *ca_file; /* PEM certificates to trust. Default: $TENSORD_CA. "" gives none. */
  uint64_t flags;      /* TENSORD_CONNECT_ values, or-ed together. */
} tensord_connect_options;

/* Plain text to any address, even with a CA. */
#define TENSORD_CONNECT_INSECURE UINT64_C(1)

/* Checks the options and makes a client. The connection opens with the first call, and again after
 * it is lost; while the daemon is not there, calls fail at once with TENSORD_UNAVAILABLE.
 *
 * It uses TLS, except to loopback or a Unix socket with no CA, or when told to be insecure. It
 * never falls back to plain text. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_connect(const tensord_connect_options *options,
                                                            tensord_client **out_client);

/* Cancels the calls in flight, waits for their callbacks and frees the client. Do not call it from
 * a callback. Replies stay valid. Takes NULL too. */
TENSORD_API void tensord_close(tensord_client *client);

/* Requests
 *
 * A request is an op with its inputs and attributes, and may be called any number of times. These
 * functions do not report failure: the request remembers the first one, and a call returns it. That
 * includes the NULL that tensord_request_new() gives when memory has run out. */

typedef struct tensord_request tensord_request;

TENSORD_API tensord_request *tensord_request_new(const char *op);

/* Safe as soon as the calls that use it have been started. */
TENSORD_API void tensord_request_free(tensord_request *request);

/* Adds an input of row-major, little-endian elements. dtype is a name such as "f32".
 *
 * data is not copied. It must stay alive and unchanged from the start of a call until that call
 * returns or its callback begins. For a dry run it may be NULL, with 0 bytes. */
TENSORD_API void tensord_request_add_tensor(tensord_request *request, const char *dtype,
                                            const int64_t *shape, size_t rank, const void *data,
                                            size_t bytes);

/* Adds a weak scalar as an input: it takes the dtype that the op computes in. */
TENSORD_API void tensord_request_add_bool(tensord_request *request, bool value);
TENSORD_API void tensord_request_add_int(tensord_request *request, int64_t value);
TENSORD_API void tensord_request_add_uint(tensord_request *request, uint64_t value);
TENSORD_API void tensord_request_add_float(tensord_request *request, double value);

/* Sets an attribute, in place of any other of that name. */
TENSORD_API void tensord_request_set_bool(tensord_request *request, const char *name, bool value);
TENSORD_API void tensord_request_set_int(tensord_request *request, const char *name, int64_t value);
TENSORD_API void tensord_request_set_uint(tensord_request *request, const char *name,
                                          uint64_t value);
TENSORD_API void tensord_request_set_float(tensord_request *request, const char *name,
                                           double value);
TENSORD_API void tensord_request_set_string(tensord_request *request, const char *name,
                                            const char *value);
TENSORD_API void tensord_request_set_ints(tensord_request *request, const char *name,
                                          const int64_t *values, size_t count);
TENSORD_API void tensord_request_set_floats(tensord_request *request, const char *name,
                                            const double *values, size_t count);

/* Calls. None is ever retried. */

typedef struct tensord_reply tensord_reply;

typedef struct tensord_call_options {
  size_t size;
  double timeout;      /* In seconds. Default: none. */
  const char *device;  /* "cpu", "cuda" or "cuda:N". Default: the daemon's choice. */
  const char *require; /* Contracts that the op must give, as in "exact,deterministic". */
  uint64_t flags;      /* TENSORD_CALL_ values, or-ed together. */
} tensord_call_options;

/* Validates and plans, and computes nothing. */
#define TENSORD_CALL_DRY_RUN UINT64_C(1)

/* Runs the request and waits. out_reply is set to NULL on failure. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_call(tensord_client *client,
                                                         const tensord_request *request,
                                                         const tensord_call_options *options,
                                                         tensord_reply **out_reply);

/* Gets either a reply or an error, and must free it. A client's callbacks run one at a time, on its
 * own thread, so a slow one delays the rest. A callback may start and cancel asynchronous calls. A
 * blocking call from it, on the same client, fails with TENSORD_FAILED_PRECONDITION. */
typedef void tensord_callback(void *context, tensord_reply *reply, tensord_error *error);

typedef struct tensord_pending tensord_pending;

/* Starts the request. On success the callback runs exactly once, maybe before this returns; on
 * failure it never does. out_pending may be NULL. Otherwise it is set before the callback can run,
 * to a handle for the caller to free, or to NULL on failure. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_call_async(
    tensord_client *client, const tensord_request *request, const tensord_call_options *options,
    tensord_callback *callback, void *context, tensord_pending **out_pending);

/* The callback gets TENSORD_CANCELLED, unless the call has ended already. Safe at any time until
 * the handle is freed, even after tensord_close(). */
TENSORD_API void tensord_pending_cancel(tensord_pending *pending);

/* Does not cancel the call. */
TENSORD_API void tensord_pending_free(tensord_pending *pending);

/* Replies */

typedef struct tensord_tensor tensord_tensor;

TENSORD_API size_t tensord_reply_output_count(const tensord_reply *reply);

/* NULL past the last output. */
TENSORD_API const tensord_tensor *tensord_reply_output(const tensord_reply *reply, size_t index);

/* The device that ran the op, how long the op waited for it, and how long it ran. */
TENSORD_API const char *tensord_reply_device(const tensord_reply *reply);
TENSORD_API uint64_t tensord_reply_queue_ns(const tensord_reply *reply);
TENSORD_API uint64_t tensord_reply_run_ns(const tensord_reply *reply);

/* After a dry run: the plan, as text for people. Otherwise empty. */
TENSORD_API const char *tensord_reply_plan(const tensord_reply *reply);

TENSORD_API void tensord_reply_free(tensord_reply *reply);

TENSORD_API const char *tensord_tensor_dtype(const tensord_tensor *tensor);
TENSORD_API size_t tensord_tensor_rank(const tensord_tensor *tensor);
TENSORD_API const int64_t *tensord_tensor_shape(const tensord_tensor *tensor);

/* The size of the elements that came. After a dry run none did, and the next two functions fail. */
TENSORD_API size_t tensord_tensor_bytes(const tensord_tensor *tensor);

/* Copies the elements from the network's buffers to out, which has room for capacity bytes. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_tensor_copy(const tensord_tensor *tensor,
                                                                void *out, size_t capacity);

/* Gives the elements in memory that the reply owns, aligned to 64 bytes. The first use copies. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_tensor_data(const tensord_tensor *tensor,
                                                                const void **out_data);

/* What the daemon says about itself
 *
 * An info is a message of compute.proto, read by the names of its fields there. A field that is not
 * repeated has one value, at index 0, or none if it is optional and absent. A field or an index
 * that is not there, or is of another type, reads as NULL, 0 or false. */

typedef struct tensord_info tensord_info;

/* Gives a StatusReply. Of the options only the timeout counts. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_status(tensord_client *client,
                                                           const tensord_call_options *options,
                                                           tensord_info **out_info);

/* Gives a ListOpsReply: of one op, by name or alias, or of all if name is NULL. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_list_ops(tensord_client *client,
                                                             const char *name,
                                                             const tensord_call_options *options,
                                                             tensord_info **out_info);

TENSORD_API size_t tensord_info_count(const tensord_info *info, const char *field);
TENSORD_API const tensord_info *tensord_info_child(const tensord_info *info, const char *field,
                                                   size_t index);
TENSORD_API const char *tensord_info_string(const tensord_info *info, const char *field,
                                            size_t index);
TENSORD_API bool tensord_info_bool(const tensord_info *info, const char *field, size_t index);
TENSORD_API uint64_t tensord_info_uint(const tensord_info *info, const char *field, size_t index);
TENSORD_API double tensord_info_float(const tensord_info *info, const char *field, size_t index);

/* Gives the info as one line of JSON, for the caller to free(), or NULL if memory has run out. */
TENSORD_API char *tensord_info_json(const tensord_info *info);

/* Only for what tensord_status() or tensord_list_ops() gave, and not for a child. */
TENSORD_API void tensord_info_free(tensord_info *info);

#ifdef __cplusplus
}
#endif

#endif
