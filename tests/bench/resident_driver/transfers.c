/* Put and Get, and raw TCP between two buffers of the same size. */
#include <arpa/inet.h>
#include <netinet/tcp.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "kernels/base/clock.h"
#include "tests/bench/resident_driver/driver.h"

typedef struct {
  int socket;
  char *data;
  size_t bytes;
} tcp_end;

static bool move_all(const tcp_end *end, bool sending) {
  for (size_t done = 0; done < end->bytes;) {
    ssize_t moved = sending ? write(end->socket, end->data + done, end->bytes - done)
                            : read(end->socket, end->data + done, end->bytes - done);
    if (moved <= 0) return false;
    done += (size_t)moved;
  }
  return true;
}

static void *receive_tensors(void *argument) {
  const tcp_end *end = argument;
  while (move_all(end, false) && write(end->socket, "", 1) == 1) continue;
  return NULL;
}

static void send_tensor(const load *work, void *state) {
  (void)work;
  const tcp_end *end = state;
  check(move_all(end, true) && read(end->socket, &(char){0}, 1) == 1, "the TCP link broke");
}

double load_tcp(const load *work) {
  struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  struct sockaddr *generic = (struct sockaddr *)&address;
  int listener = socket(AF_INET, SOCK_STREAM, 0);
  tcp_end near = {socket(AF_INET, SOCK_STREAM, 0), (char *)new_elements(work, false), work->bytes};
  check(!bind(listener, generic, sizeof address) && !listen(listener, 1) &&
            !getsockname(listener, generic, &(socklen_t){sizeof address}) &&
            !setsockopt(near.socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int)) &&
            !connect(near.socket, generic, sizeof address),
        "no TCP link on loopback");
  tcp_end far = {accept(listener, NULL, NULL), (char *)new_elements(work, false), work->bytes};
  memset(far.data, 0, far.bytes);
  pthread_t receiver;
  check(!pthread_create(&receiver, NULL, receive_tensors, &far), "no thread");
  double rate = repeat(work, send_tensor, &near);
  close(near.socket);
  pthread_join(receiver, NULL);
  check(!memcmp(near.data, far.data, work->bytes), "TCP changed the bytes");
  free(near.data);
  free(far.data);
  return rate;
}

static const tensord_ref tensor = {.name = "bench"};

static void put(const load *work, void *data) {
  int64_t count = (int64_t)(work->bytes / sizeof(float));
  must(tensord_put(work->client, tensor, "f32", &count, 1, data, work->bytes, NULL, NULL));
}

static void get(const load *work, void *data) {
  must(tensord_get(work->client, tensor, data, work->bytes, NULL, NULL));
}

static double transfer(const load *work, bool up, bool preshared) {
  void *sent = new_elements(work, preshared), *fetched = new_elements(work, false);
  memset(fetched, 0, work->bytes);
  put(work, sent);
  double rate = up ? repeat(work, put, sent) : repeat(work, get, fetched);
  check(!preshared || tensord_shared_traffic(work->client) > 0, "the tensor took the socket");
  get(work, fetched);
  check(!memcmp(sent, fetched, work->bytes), "the tensor came back changed");
  must(tensord_drop(work->client, &tensor, 1, NULL));
  if (!preshared) free(sent);
  free(fetched);
  return rate;
}

double load_put(const load *work) { return transfer(work, true, false); }
double load_put_preshared(const load *work) { return transfer(work, true, true); }
double load_get(const load *work) { return transfer(work, false, false); }

/* No two words of the tensor are equal. The daemon's pieces are whole words. */
static uint64_t next_word(uint64_t *words) { return ++*words * UINT64_C(0x9e3779b97f4a7c15); }

static bool make_words(void *words, void *buffer, size_t bytes) {
  for (size_t i = 0; i < bytes / 8; i++) ((uint64_t *)buffer)[i] = next_word(words);
  return bytes % 8 == 0;
}

static bool compare_words(void *words, const tensord_info *info, const void *data, size_t bytes) {
  (void)info;
  uint64_t differences = bytes % 8;
  for (size_t i = 0; i < bytes / 8; i++)
    differences |= ((const uint64_t *)data)[i] ^ next_word(words);
  check(!differences, "the tensor came back changed");
  return true;
}

/* Once, through the callbacks, so that the client never holds the tensor. */
double load_round_trip(const load *work) {
  int64_t start = td_now_ns(), count = (int64_t)work->bytes;
  uint64_t made = 0, compared = 0;
  must(tensord_put_from(work->client, tensor, "u8", &count, 1, make_words, &made, work->bytes, NULL,
                        NULL));
  must(tensord_get_to(work->client, tensor, compare_words, &compared, NULL, NULL));
  check(compared * 8 == work->bytes, "the tensor came back with another length");
  return 1e9 / (double)(td_now_ns() - start);
}
