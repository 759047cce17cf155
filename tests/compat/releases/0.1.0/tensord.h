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
  double lease;        /* Seconds that the session outlasts a dead client. Default: 10 minutes. */
  /* For a daemon that asks who is calling: a PEM certificate and its key, which may be in the same
   * file. Defaults: $TENSORD_CERT and $TENSORD_KEY. "" gives none. */
  const char *cert_file, *key_file;
} tensord_connect_options;

/* Plain text to any address, even with a CA. */
#define TENSORD_CONNECT_INSECURE UINT64_C(1)
/* Every tensor travels through the socket, even a Unix one. */
#define TENSORD_CONNECT_NO_SHARED_MEMORY UINT64_C(2)
/* Every failure is reported at once, even one that it would be safe to try again. */
#define TENSORD_CONNECT_NO_RETRY UINT64_C(4)

/* Checks the options and makes a client. The connection opens with the first call, and again after
 * it is lost. Calls to a daemon that has never answered fail at once with TENSORD_UNAVAILABLE.
 *
 * It uses TLS, except to loopback or a Unix socket with no CA, or when told to be insecure. It
 * never falls back to plain text. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_connect(const tensord_connect_options *options,
                                                            tensord_client **out_client);

/* Cancels the calls in flight, waits for their callbacks, ends the session and frees the client.
 * Do not call it from a callback. Replies stay valid. Takes NULL too. */
TENSORD_API void tensord_close(tensord_client *client);

/* References to resident tensors, which stay in the daemon and never change
 *
 * A name lasts until it is dropped or replaced, and any client of the tenant may use it. A tensor
 * that another tenant shares is read as "OWNER/NAME". A handle belongs to the client's session,
 * which opens when it is first needed and is renewed in the background. It is gone when the client
 * closes, its lease runs out or the daemon restarts. tensord_ref weights = {.name = "w"}, sum =
 * {.handle = tensord_new_handle()}; To read a tensor give one member. To store one, give either or
 * both. */
typedef struct tensord_ref {
  uint64_t handle;  /* From tensord_new_handle(), or 0. */
  const char *name; /* Or NULL. */
} tensord_ref;

/* A handle that this process has not used yet. It costs nothing until something is stored there. */
TENSORD_API uint64_t tensord_new_handle(void);

/* Requests
 *
 * A request is one op or a program of many, and may be called any number of times. These
 * functions do not report failure: the request remembers the first one, and a call returns it. That
 * includes the NULL that tensord_request_new() gives when memory has run out. */

typedef struct tensord_request tensord_request;

/* An input or the result of a node, in the request that gave it. Only programs need these. */
typedef uint32_t tensord_value;

/* In place of an optional input of a node, where a later one is given. */
#define TENSORD_NO_VALUE UINT32_MAX

/* One op, which takes all of the inputs in order and has one output. */
TENSORD_API tensord_request *tensord_request_new(const char *op);

/* A program. Its inputs, nodes and outputs may be added in any order. */
TENSORD_API tensord_request *tensord_request_new_program(void);

/* Safe as soon as the calls that use it have been started. */
TENSORD_API void tensord_request_free(tensord_request *request);

/* Adds an input of row-major, little-endian elements. dtype is a name such as "f32".
 *
 * data is not copied. It must stay alive and unchanged from the start of a call until that call
 * returns or its callback begins. For a dry run it may be NULL, with 0 bytes. */
TENSORD_API tensord_value tensord_request_add_tensor(tensord_request *request, const char *dtype,
                                                     const int64_t *shape, size_t rank,
                                                     const void *data, size_t bytes);

/* Adds a resident tensor as an input. */
TENSORD_API tensord_value tensord_request_add_ref(tensord_request *request, tensord_ref tensor);

/* Adds a weak scalar as an input: it takes the dtype that the op computes in. */
TENSORD_API tensord_value tensord_request_add_bool(tensord_request *request, bool value);
TENSORD_API tensord_value tensord_request_add_int(tensord_request *request, int64_t value);
TENSORD_API tensord_value tensord_request_add_uint(tensord_request *request, uint64_t value);
TENSORD_API tensord_value tensord_request_add_float(tensord_request *request, double value);
TENSORD_API tensord_value tensord_request_add_complex(tensord_request *request, double real,
                                                      double imag);

/* Adds a node to a program. Errors count the nodes from 0, in the order in which they were added.
 */
TENSORD_API tensord_value tensord_request_add_node(tensord_request *request, const char *op,
                                                   const tensord_value *inputs, size_t count);

/* Adds an output to a program. The reply has them in this order. */
TENSORD_API void tensord_request_add_output(tensord_request *request, tensord_value value);

/* Leaves the op's result, or a program's latest output, resident. The reply then has only its dtype
 * and shape. A handle that is in use is refused, and a name is replaced. */
TENSORD_API void tensord_request_keep(tensord_request *request, tensord_ref as);

/* Drops a handle once the request has succeeded. It may be one of the request's own inputs. */
TENSORD_API void tensord_request_drop(tensord_request *request, uint64_t handle);

/* Sets an attribute of the op, or of a program's latest node, in place of any of that name. */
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

/* Calls
 *
 * While the daemon is busy or restarting, a call is sent again for up to 15 s, within its timeout.
 * None takes effect twice, so one that changes a name fails if its reply is lost. */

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
/* Runs each node by itself, which is slower and gives the same bits. */
#define TENSORD_CALL_UNFUSED UINT64_C(2)
/* For tensord_drop(): passes over what is not there. */
#define TENSORD_CALL_MISSING_OK UINT64_C(4)
/* These two are for a put or tensord_copy() to a name. A durable tensor is on the daemon's disk
 * when the call returns, and outlasts a restart. Every tenant may read a shared one. */
#define TENSORD_CALL_DURABLE UINT64_C(8)
#define TENSORD_CALL_SHARED UINT64_C(16)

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

/* Streams
 *
 * A stream runs its requests one after another, so one may use a handle that the one before it
 * keeps, without waiting for the reply. A request that fails does not end the stream. When the link
 * drops, all that are unanswered fail, and so does every later send. */

typedef struct tensord_stream tensord_stream;

/* The options hold for each of its requests, except the timeout, which is for the whole stream. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_stream_open(tensord_client *client,
                                                                const tensord_call_options *options,
                                                                tensord_stream **out_stream);

/* As tensord_call_async(), but the inputs are copied and the callbacks run in the order of the
 * sends. While 1,024 requests or 64 MiB of them are unanswered it waits for room, or in a callback
 * fails with QUEUE_FULL. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_stream_send(tensord_stream *stream,
                                                                const tensord_request *request,
                                                                tensord_callback *callback,
                                                                void *context);

/* Ends the stream at once: unanswered requests get TENSORD_CANCELLED. It must still be closed. */
TENSORD_API void tensord_stream_cancel(tensord_stream *stream);

/* Waits for every callback, those of requests that callbacks send too, and frees the stream. Do not
 * call it from a callback. Takes NULL too, and is safe after tensord_close(). */
TENSORD_API void tensord_stream_close(tensord_stream *stream);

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

/* After a dry run: the most memory that the job would hold on its device, resident inputs apart. */
TENSORD_API uint64_t tensord_reply_peak_bytes(const tensord_reply *reply);

TENSORD_API void tensord_reply_free(tensord_reply *reply);

TENSORD_API const char *tensord_tensor_dtype(const tensord_tensor *tensor);
TENSORD_API size_t tensord_tensor_rank(const tensord_tensor *tensor);
TENSORD_API const int64_t *tensord_tensor_shape(const tensord_tensor *tensor);

/* False only after a dry run, for an extent that depends on the data. The shape then has the most
 * that it can be. */
TENSORD_API bool tensord_tensor_extent_is_known(const tensord_tensor *tensor, size_t axis);

/* The size of the elements that came. Of a kept output or after a dry run none did, and the next
 * two functions fail. */
TENSORD_API size_t tensord_tensor_bytes(const tensord_tensor *tensor);

/* Copies the elements from where they arrived to out, which has room for capacity bytes. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_tensor_copy(const tensord_tensor *tensor,
                                                                void *out, size_t capacity);

/* Gives the elements in memory that the reply owns, aligned to 64 bytes. The first use copies,
 * unless they came through shared memory. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_tensor_data(const tensord_tensor *tensor,
                                                                const void **out_data);

/* What the daemon says about itself
 *
 * An info is a message of compute.proto or inference.proto, read by the names of its fields there.
 * A field that is not repeated has one value, at index 0, or none if it is optional and absent. An
 * enum reads as a string. A field or an index that is not there, or is of another type, reads as
 * NULL, 0 or false. */

typedef struct tensord_info tensord_info;

/* Gives a StatusReply, whose "tenants" are the caller's own, or for an admin all. Of the options
 * only the timeout counts. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_status(tensord_client *client,
                                                           const tensord_call_options *options,
                                                           tensord_info **out_info);

/* Gives a ListOpsReply: of one op, by name or alias, or of all if name is NULL. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_list_ops(tensord_client *client,
                                                             const char *name,
                                                             const tensord_call_options *options,
                                                             tensord_info **out_info);

/* Gives a ListSessionsReply with every page in it: the tenant's sessions, or for an admin all. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_list_sessions(
    tensord_client *client, const tensord_call_options *options, tensord_info **out_info);

/* Ends the session that has this "number" there, and frees what it holds. For admins only. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_evict_session(
    tensord_client *client, uint64_t number, const tensord_call_options *options);

TENSORD_API size_t tensord_info_count(const tensord_info *info, const char *field);
TENSORD_API const tensord_info *tensord_info_child(const tensord_info *info, const char *field,
                                                   size_t index);
TENSORD_API const char *tensord_info_string(const tensord_info *info, const char *field,
                                            size_t index);
TENSORD_API bool tensord_info_bool(const tensord_info *info, const char *field, size_t index);
TENSORD_API int64_t tensord_info_int(const tensord_info *info, const char *field, size_t index);
TENSORD_API uint64_t tensord_info_uint(const tensord_info *info, const char *field, size_t index);
TENSORD_API double tensord_info_float(const tensord_info *info, const char *field, size_t index);

/* Gives the info as one line of JSON, for the caller to free(), or NULL if memory has run out. */
TENSORD_API char *tensord_info_json(const tensord_info *info);

/* Only for what came through an out_info, and not for a child. */
TENSORD_API void tensord_info_free(tensord_info *info);

/* Models
 *
 * These speak the Open Inference Protocol and nothing else, so they work with any server of it. A
 * version of NULL or "" is the server's choice, which for tensord is the highest that is loaded. */

/* A request for tensord_call() or tensord_call_async(), of whose options only the timeout may be
 * set. It is built with the next two functions alone. */
TENSORD_API tensord_request *tensord_request_new_inference(const char *model, const char *version);

/* Adds an input of the model. The rest is as in tensord_request_add_tensor(). */
TENSORD_API void tensord_request_add_named_tensor(tensord_request *request, const char *name,
                                                  const char *dtype, const int64_t *shape,
                                                  size_t rank, const void *data, size_t bytes);

/* Asks for an output of the model. With none asked for, the reply has all. */
TENSORD_API void tensord_request_add_named_output(tensord_request *request, const char *name);

/* Both are empty unless a model answered. Its reply has no device and no times. */
TENSORD_API const char *tensord_reply_model_version(const tensord_reply *reply);
TENSORD_API const char *tensord_tensor_name(const tensord_tensor *tensor);

/* Gives a RepositoryIndexResponse: every version of every model, with its state. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_list_models(tensord_client *client,
                                                                const tensord_call_options *options,
                                                                tensord_info **out_info);

/* Gives a ModelMetadataResponse: the inputs and outputs. A datatype there, such as "FP32", is a
 * dtype to this library too. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_model_metadata(
    tensord_client *client, const char *model, const char *version,
    const tensord_call_options *options, tensord_info **out_info);

/* Gives a ModelConfigResponse: the device, the precision and the batching. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_model_config(
    tensord_client *client, const char *model, const char *version,
    const tensord_call_options *options, tensord_info **out_info);

/* Gives a ModelStatisticsResponse. Here a model or a version of NULL means all of them. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_model_statistics(
    tensord_client *client, const char *model, const char *version,
    const tensord_call_options *options, tensord_info **out_info);

/* The first reads a model from its folder, for the first time or again, and waits until it serves.
 * Where there are tenants, both are for admins only. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_load_model(tensord_client *client,
                                                               const char *model,
                                                               const tensord_call_options *options);
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_unload_model(
    tensord_client *client, const char *model, const tensord_call_options *options);

/* Resident tensors
 *
 * These wait, and take tensors of any size. Of the options the timeout counts, for the whole
 * transfer, and the device where one is stored. Where out_info is for a TensorInfo (ref, dtype,
 * shape, device, bytes, durable and shared) it may be NULL, except in tensord_describe(). */

/* Stores a tensor. If it fails, no part of one is left. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_put(tensord_client *client, tensord_ref as,
                                                        const char *dtype, const int64_t *shape,
                                                        size_t rank, const void *data, size_t bytes,
                                                        const tensord_call_options *options,
                                                        tensord_info **out_info);

/* Fills all of buffer with the next bytes of the elements, or returns false to end the transfer
 * with TENSORD_CANCELLED. It runs on the caller's thread. A piece may end inside an element. */
typedef bool tensord_reader(void *context, void *buffer, size_t bytes);

/* As tensord_put(), but reads the bytes piece by piece and never holds them all. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_put_from(
    tensord_client *client, tensord_ref as, const char *dtype, const int64_t *shape, size_t rank,
    tensord_reader *reader, void *context, uint64_t bytes, const tensord_call_options *options,
    tensord_info **out_info);

/* Fetches the elements to out, which has room for capacity bytes. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_get(tensord_client *client, tensord_ref tensor,
                                                        void *out, size_t capacity,
                                                        const tensord_call_options *options,
                                                        tensord_info **out_info);

/* Takes the next bytes of the elements, or returns false to end the transfer with
 * TENSORD_CANCELLED. It runs on the caller's thread, and the first time with 0 bytes, so that it
 * can prepare from the TensorInfo. A piece may end inside an element, and is gone when it returns.
 */
typedef bool tensord_writer(void *context, const tensord_info *tensor, const void *data,
                            size_t bytes);

/* As tensord_get(), but hands the bytes over piece by piece and never holds them all. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_get_to(tensord_client *client,
                                                           tensord_ref tensor,
                                                           tensord_writer *writer, void *context,
                                                           const tensord_call_options *options,
                                                           tensord_info **out_info);

/* Gives the TensorInfo alone. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_describe(tensord_client *client,
                                                             tensord_ref tensor,
                                                             const tensord_call_options *options,
                                                             tensord_info **out_info);

/* Gives a tensor another handle or name, on the options' device if they name one. On one device the
 * two share their memory. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_copy(tensord_client *client, tensord_ref tensor,
                                                         tensord_ref as,
                                                         const tensord_call_options *options,
                                                         tensord_info **out_info);

/* Moves a tensor to another device, under the same handle or name. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_move(tensord_client *client, tensord_ref tensor,
                                                         const char *device,
                                                         const tensord_call_options *options,
                                                         tensord_info **out_info);

/* Gives a ListReply with every page in it: the names that begin with prefix, or if that is NULL all
 * names and then this client's handles. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_list(tensord_client *client, const char *prefix,
                                                         const tensord_call_options *options,
                                                         tensord_info **out_info);

/* Frees handles and names: all of them, or none if one is unknown. Jobs that are using the tensors
 * are not disturbed. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_drop(tensord_client *client,
                                                         const tensord_ref *tensors, size_t count,
                                                         const tensord_call_options *options);

/* Shared memory
 *
 * On a Unix socket, calls, tensord_put() and tensord_get() pass large tensors through memory that
 * the daemon shares, and go through the socket whenever that cannot be had. */

/* Gives zeroed memory, aligned to a page, that the daemon can read where it lies. A large input or
 * put that begins in it, at a multiple of 64 bytes, is not copied by the client. On any other kind
 * of link it is plain memory. It lasts until it is freed or the client is closed. */
TENSORD_API TENSORD_MUST_USE tensord_error *tensord_shared_alloc(tensord_client *client,
                                                                 size_t bytes, void **out_memory);
TENSORD_API void tensord_shared_free(tensord_client *client, void *memory);

/* Bytes of tensors that have passed through shared memory so far, in either direction. */
TENSORD_API uint64_t tensord_shared_traffic(const tensord_client *client);

#ifdef __cplusplus
}
#endif

#endif
