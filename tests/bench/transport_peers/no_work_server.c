/* The ceiling of the transport: a gRPC core server that drops each Call unread and sends a canned
 * reply of ELEMENTS f32 zeros. It has the daemon's channel settings, malloc settings and, unless
 * told, number of network threads. It serves on a free loopback port until it is signalled.
 *
 * Usage: no_work_server ELEMENTS [THREADS] */
#include <grpc/byte_buffer.h>
#include <grpc/grpc_security.h>
#if __has_include(<grpc/credentials.h>)
#include <grpc/credentials.h>
#endif
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/cpu/cpu.h"
#include "proto/wire/abseil.h"
#include "server/daemon/tuning.h"
#include "server/rpc/settings.h"
#include "tensord/v1/compute.pb-c.h"

enum { MOST_THREADS = 64 };

typedef struct {
  grpc_call *call;
  gpr_timespec deadline;
  grpc_metadata_array headers;
  grpc_byte_buffer *request, *reply;
  int cancelled, batches; /* No batches while it waits for a call. */
} exchange;

static grpc_server *server;
static void *method;
static grpc_slice canned; /* Static, so threads share it with no count. */

static void can_reply(int64_t elements) {
  Tensord__V1__Tensor tensor = TENSORD__V1__TENSOR__INIT, *outputs = &tensor;
  tensor.dtype = "f32";
  tensor.shape = &elements;
  tensor.n_shape = 1;
  tensor.data = (ProtobufCBinaryData){(size_t)elements * 4, calloc((size_t)elements, 4)};
  Tensord__V1__CallReply reply = TENSORD__V1__CALL_REPLY__INIT;
  reply.outputs = &outputs;
  reply.n_outputs = 1;
  reply.device = "cpu";
  uint8_t *bytes = malloc(tensord__v1__call_reply__get_packed_size(&reply));
  TD_ASSERT(bytes && tensor.data.data);
  canned = grpc_slice_from_static_buffer(bytes, tensord__v1__call_reply__pack(&reply, bytes));
  free(tensor.data.data);
}

static void await_call(grpc_completion_queue *queue) {
  exchange *e = calloc(1, sizeof *e);
  TD_ASSERT(e &&
            grpc_server_request_registered_call(server, method, &e->call, &e->deadline, &e->headers,
                                                &e->request, queue, queue, e) == GRPC_CALL_OK);
}

static void answer(exchange *e) {
  grpc_byte_buffer_destroy(e->request);
  e->reply = grpc_raw_byte_buffer_create(&canned, 1);
  e->batches = 2;
  grpc_op close = {GRPC_OP_RECV_CLOSE_ON_SERVER,
                   .data.recv_close_on_server.cancelled = &e->cancelled};
  grpc_op send[] = {{.op = GRPC_OP_SEND_INITIAL_METADATA},
                    {GRPC_OP_SEND_MESSAGE, .data.send_message.send_message = e->reply},
                    {.op = GRPC_OP_SEND_STATUS_FROM_SERVER}};
  TD_ASSERT(grpc_call_start_batch(e->call, send, TD_COUNTOF(send), e, NULL) == GRPC_CALL_OK);
  TD_ASSERT(grpc_call_start_batch(e->call, &close, 1, e, NULL) == GRPC_CALL_OK);
}

static void *serve(void *queue) {
  for (int i = 0; i < TD_RPC_ACCEPT_SLOTS; i++) await_call(queue);
  for (;;) {
    exchange *e = grpc_completion_queue_next(queue, gpr_inf_future(GPR_CLOCK_MONOTONIC), NULL).tag;
    if (!e->batches) {
      answer(e);
      await_call(queue);
    } else if (!--e->batches) {
      grpc_byte_buffer_destroy(e->reply);
      grpc_metadata_array_destroy(&e->headers);
      grpc_call_unref(e->call);
      free(e);
    }
  }
  return NULL;
}

int main(int argc, char **argv) {
  int64_t elements = argc > 1 ? strtoll(argv[1], NULL, 10) : 0;
  int threads = td_network_thread_count(td_cpu_count());
  if (argc > 2) threads = (int)strtol(argv[2], NULL, 10);
  if (elements <= 0 || threads < 1 || threads > MOST_THREADS) {
    fputs("Usage: no_work_server ELEMENTS [THREADS]\n", stderr);
    return 2;
  }
  sigset_t stop;
  sigemptyset(&stop);
  sigaddset(&stop, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &stop, NULL);
  td_tune_malloc(threads);
  can_reply(elements);

  td_abseil_skip_deadlock_search();
  grpc_init();
  server = td_rpc_new_grpc_server(NULL, 0);
  method = grpc_server_register_method(server, "/tensord.v1.Compute/Call", NULL,
                                       GRPC_SRM_PAYLOAD_READ_INITIAL_BYTE_BUFFER, 0);
  grpc_completion_queue *queues[MOST_THREADS];
  for (int i = 0; i < threads; i++) {
    queues[i] = grpc_completion_queue_create_for_next(NULL);
    grpc_server_register_completion_queue(server, queues[i], NULL);
  }
  int port =
      grpc_server_add_http2_port(server, "127.0.0.1:0", grpc_insecure_server_credentials_create());
  TD_ASSERT(port > 0);
  grpc_server_start(server);
  for (int i = 0; i < threads; i++) {
    pthread_t thread;
    TD_ASSERT(!pthread_create(&thread, NULL, serve, queues[i]));
  }
  printf("ready grpc=127.0.0.1:%d\n", port);
  fflush(stdout);
  int received;
  sigwait(&stop, &received);
  _exit(0);
}
