/* What the daemon's own code holds, by the place that allocated it. */
#include <pthread.h>

#include "kernels/base/macros.h"
#include "tests/fault/injector/injector.h"

void *__real_malloc(size_t);
void __real_free(void *);

enum { BUCKETS = 16381, MOST_PLACES = 1024 };

typedef struct {
  const void *caller;
  long blocks;
} place;

typedef struct entry {
  struct entry *next;
  uintptr_t inverted; /* So that LeakSanitizer does not take it for a reference. */
  place *from;
} entry;

atomic_long ledger_mapped_pages, ledger_threads;

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static entry *buckets[BUCKETS];
static place places[MOST_PLACES];

void ledger_add(const void *block, const void *caller) {
  if (!block) return;
  entry *added = __real_malloc(sizeof *added), **bucket = &buckets[(uintptr_t)block % BUCKETS];
  TD_ASSERT(added);
  pthread_mutex_lock(&lock);
  place *from = places;
  while (from->caller && from->caller != caller) from++;
  TD_ASSERT(from < places + MOST_PLACES - 1);
  from->caller = caller;
  from->blocks++;
  *added = (entry){*bucket, ~(uintptr_t)block, from};
  *bucket = added;
  pthread_mutex_unlock(&lock);
}

void ledger_remove(const void *block) {
  pthread_mutex_lock(&lock);
  entry **link = &buckets[(uintptr_t)block % BUCKETS];
  while (*link && (*link)->inverted != ~(uintptr_t)block) link = &(*link)->next;
  entry *found = *link;
  if (found) {
    found->from->blocks--;
    *link = found->next;
  }
  pthread_mutex_unlock(&lock);
  __real_free(found);
}

void ledger_print(FILE *out, const char *prefix) {
  for (size_t i = 0;; i++) {
    pthread_mutex_lock(&lock);
    place each = places[i];
    pthread_mutex_unlock(&lock);
    if (!each.caller) break;
    if (!each.blocks) continue;
    fprintf(out, "%s%ld ", prefix, each.blocks);
    fault_print_place(out, each.caller);
    fputc('\n', out);
  }
  if (ledger_mapped_pages) fprintf(out, "%s%ld pages\n", prefix, (long)ledger_mapped_pages);
  if (ledger_threads) fprintf(out, "%s%ld threads\n", prefix, (long)ledger_threads);
}
