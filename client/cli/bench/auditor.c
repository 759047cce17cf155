#include "client/cli/bench/auditor.h"

#include <pthread.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "client/cli/bench/alarm.h"
#include "kernels/base/clock.h"

/* Checking takes at most one part in this many of the time. */
enum { CHECK_SHARE = 200 };

/* Up to here a check costs less than waking a thread does. */
#define SMALL_REPLY_BYTES (16 * TD_KIB)

typedef struct {
  _Atomic int64_t next_ns;  /* INT64_MAX while a reply is in hand. */
  atomic_bool any_measured; /* The warm-up's checks must not use up the whole run's share. */
  bool seen;
  const td_shot *shot;
  tensord_reply *waiting; /* For the thread. */
} entry_state;

struct td_auditor {
  td_mix *mix;
  size_t entry_count;
  pthread_t thread;
  atomic_bool wrong;
  pthread_mutex_t lock; /* Guards the rest. */
  pthread_cond_t changed;
  bool finished;
  td_error why;
  entry_state entries[];
};

static void check(td_auditor *auditor, const td_shot *shot, tensord_reply *reply) {
  entry_state *entry = &auditor->entries[shot->entry];
  td_error why;
  int64_t began = td_now_ns();
  bool wrong = td_mix_check(auditor->mix, shot, reply, &why) != TD_OK;
  int64_t pause = (td_now_ns() - began) * CHECK_SHARE * (int64_t)auditor->entry_count;
  tensord_reply_free(reply);

  pthread_mutex_lock(&auditor->lock);
  if (wrong && !auditor->wrong) {
    auditor->why = why;
    auditor->wrong = true;
    td_alarm_ring();
  }
  /* The first check is the slow one, and says nothing of what the next will cost. */
  entry->next_ns = entry->seen ? began + pause : 0;
  entry->seen = true;
  pthread_mutex_unlock(&auditor->lock);
}

static void *check_large_replies(void *argument) {
  td_auditor *auditor = argument;
  pthread_mutex_lock(&auditor->lock);
  for (size_t i = 0, empty = 0;; i = (i + 1) % auditor->entry_count) {
    entry_state *entry = &auditor->entries[i];
    tensord_reply *reply = entry->waiting;
    if (reply) {
      entry->waiting = NULL;
      pthread_mutex_unlock(&auditor->lock);
      check(auditor, entry->shot, reply);
      pthread_mutex_lock(&auditor->lock);
      empty = 0;
    } else if (++empty == auditor->entry_count) {
      if (auditor->finished) break;
      pthread_cond_wait(&auditor->changed, &auditor->lock);
      empty = 0;
    }
  }
  pthread_mutex_unlock(&auditor->lock);
  return NULL;
}

td_status td_auditor_new(td_mix *mix, size_t entry_count, td_auditor **out_auditor, td_error *err) {
  size_t bytes = sizeof(td_auditor) + entry_count * sizeof(entry_state);
  td_auditor *auditor = calloc(1, bytes);
  if (!auditor) return td_out_of_memory(err, bytes);
  auditor->mix = mix;
  auditor->entry_count = entry_count;
  pthread_mutex_init(&auditor->lock, NULL);
  pthread_cond_init(&auditor->changed, NULL);
  int cause = pthread_create(&auditor->thread, NULL, check_large_replies, auditor);
  if (cause) {
    td_auditor_free(auditor);
    return td_refuse(err, OUT_OF_MEMORY, "cannot start a thread: %s", strerror(cause));
  }
  *out_auditor = auditor;
  return TD_OK;
}

bool td_auditor_offer(td_auditor *auditor, const td_shot *shot, tensord_reply *reply, int64_t now,
                      bool measured) {
  entry_state *entry = &auditor->entries[shot->entry];
  int64_t next = entry->next_ns;
  bool due = now >= next || (measured && !entry->any_measured && next != INT64_MAX);
  if (!due || !atomic_compare_exchange_strong(&entry->next_ns, &next, INT64_MAX)) {
    tensord_reply_free(reply);
    return false;
  }
  if (measured) entry->any_measured = true;
  pthread_mutex_lock(&auditor->lock);
  bool wanted = !auditor->finished, large = shot->bytes_received > SMALL_REPLY_BYTES;
  if (wanted && large) {
    entry->shot = shot;
    entry->waiting = reply;
    pthread_cond_signal(&auditor->changed);
  }
  pthread_mutex_unlock(&auditor->lock);
  if (!wanted)
    tensord_reply_free(reply);
  else if (!large)
    check(auditor, shot, reply);
  return wanted;
}

bool td_auditor_objects(const td_auditor *auditor) { return auditor->wrong; }

void td_auditor_finish(td_auditor *auditor, td_run_results *run) {
  pthread_mutex_lock(&auditor->lock);
  auditor->finished = true;
  pthread_cond_signal(&auditor->changed);
  pthread_mutex_unlock(&auditor->lock);
  pthread_join(auditor->thread, NULL);

  pthread_mutex_lock(&auditor->lock);
  run->wrong = auditor->wrong;
  snprintf(run->why_wrong, sizeof run->why_wrong, "%s", auditor->why.text);
  pthread_mutex_unlock(&auditor->lock);
}

void td_auditor_free(td_auditor *auditor) {
  if (!auditor) return;
  pthread_cond_destroy(&auditor->changed);
  pthread_mutex_destroy(&auditor->lock);
  free(auditor);
}
