#include "server/model/batcher.h"

#include <stdlib.h>

#include "kernels/base/clock.h"

struct td_line {
  td_model *model;
  td_tenant *tenant;
  td_inference_list waiting;
  int waiting_count;
  int64_t waiting_rows;
  size_t running;
  bool starting; /* Some thread is starting its batches. */
  td_alarm delay;
  td_tally tally;
  td_batch_total sizes[];
};

struct td_batcher {
  int max_waiting;
  td_timer *timer;

  pthread_mutex_t lock; /* Guards what follows, and every line. */
  int waiting, tenants_waiting, waiting_of[TD_MAX_TENANTS];
};

static td_batcher *batcher_of(const td_model *model) { return model->serving->batcher; }

static size_t size_capacity(const td_model *model) {
  return (size_t)TD_MIN(TD_MAX(model->info.max_batch_size, 1), TD_MOST_BATCH_SIZES);
}

static void end_delay(td_alarm *alarm);

/* NULL if memory has run out. */
static td_line *line_of(td_model *model, td_tenant *tenant) {
  td_line *line = model->lines[tenant->number];
  if (line) return line;
  line = calloc(1, sizeof *line + size_capacity(model) * sizeof *line->sizes);
  if (!line) return NULL;
  line->model = model;
  line->tenant = tenant;
  line->delay.ring = end_delay;
  TAILQ_INIT(&line->waiting);
  line->tally = (td_tally){.sizes = line->sizes, .capacity = size_capacity(model)};
  return model->lines[tenant->number] = line;
}

static void count_waiting(td_line *line, const td_inference_state *request, int sign) {
  td_batcher *batcher = batcher_of(line->model);
  int *own = &batcher->waiting_of[line->tenant->number];
  batcher->tenants_waiting += (*own + sign > 0) - (*own > 0);
  *own += sign;
  batcher->waiting += sign;
  line->waiting_count += sign;
  line->waiting_rows += sign * request->rows;
}

static void leave_line(td_line *line, td_inference_state *request) {
  TAILQ_REMOVE(&line->waiting, request, link);
  count_waiting(line, request, -1);
}

/* As with a device's queue, a tenant below its share has a place even when all are taken. */
static td_status check_room(const td_line *line, td_error *err) {
  const td_batcher *batcher = batcher_of(line->model);
  int own = batcher->waiting_of[line->tenant->number], own_limit = line->tenant->max_queued;
  if (own >= own_limit)
    return td_refuse(
        err, QUOTA,
        "one more request cannot wait for a batch: the limit of the tenant %s is %d (max_queued)",
        line->tenant->name, own_limit);
  if (batcher->waiting < batcher->max_waiting ||
      (int64_t)own * batcher->tenants_waiting < batcher->max_waiting)
    return TD_OK;
  return td_refuse(err, QUEUE_FULL,
                   "%d requests wait for a batch, which is the limit (--max-queued)",
                   batcher->max_waiting);
}

static td_status check_wanted(const td_inference *inference, int64_t now, td_error *err) {
  if (now >= inference->deadline_ns)
    return td_refuse(err, DEADLINE, "the deadline passed before the request started");
  return inference->cancelled ? td_refuse(err, CANCELLED, "the request was cancelled") : TD_OK;
}

/* When the line's next batch may start: 0 for at once, and INT64_MAX for when one ends. */
static int64_t next_start(const td_line *line) {
  const td_model *model = line->model;
  const td_inference_state *oldest = TAILQ_FIRST(&line->waiting);
  if (!oldest || line->running >= 2 * model->replica_count) return INT64_MAX;
  if (line->running < model->replica_count) return 0;
  /* The halves of a batch that was short of memory must not compete for it. */
  if (oldest->most_members != SIZE_MAX) return INT64_MAX;
  if (line->waiting_rows >= model->info.max_batch_size) return 0;
  int64_t delay_us = model->info.max_queue_delay_us;
  return delay_us ? oldest->arrived_at + delay_us * 1000 : INT64_MAX;
}

static void set_timer(td_line *line) {
  td_timer_set(batcher_of(line->model)->timer, &line->delay, next_start(line));
}

static void batch_done(td_batch *batch, td_status status, const td_error *err);

static td_batch *open_batch(td_line *line) {
  td_batch *batch = td_batch_create(line->model, line->tenant);
  if (batch) batch->done = batch_done;
  line->running += batch != NULL;
  return batch;
}

static void join(td_batch *batch, td_inference_state *request) {
  td_batch_add(batch, request);
  request->batch = batch;
}

/* Takes the oldest, and all that may run with it and fit. */
static void fill(td_line *line, td_batch *batch, int64_t now) {
  td_inference_state *oldest = TAILQ_FIRST(&line->waiting);
  size_t most = line->model->reads_values ? 1 : oldest->most_members;
  int64_t most_rows = line->model->info.max_batch_size;
  for (td_inference_state *at = oldest, *next;
       at && batch->member_count < most && batch->rows < most_rows; at = next) {
    next = TAILQ_NEXT(at, link);
    if (batch->rows + at->rows > most_rows || at->most_members != oldest->most_members ||
        now >= at->inference->deadline_ns || !td_batch_can_share(oldest, at))
      continue;
    leave_line(line, at);
    join(batch, at);
  }
}

/* The batcher is locked, and the request's owner is about to be told. */
static void let_go(td_inference_state *request) {
  request->inference->pending = NULL;
  td_timer_set(batcher_of(request->inference->model)->timer, &request->expiry, 0);
}

/* Ends a request that waits. The lock is given up. */
static void turn_away(td_line *line, td_inference_state *request, td_status status,
                      const td_error *err) {
  leave_line(line, request);
  let_go(request);
  td_tally_failure(&line->tally, request->arrived_at, td_now_ns());
  set_timer(line);
  pthread_mutex_unlock(&batcher_of(line->model)->lock);
  request->inference->done(request->inference, status, err);
}

/* Starts what is due, and gives up the lock. One thread does so at a time and looks again after
 * each batch, so one that ends inside its start does not recurse. The caller has the model. */
static void start_and_unlock(td_line *line) {
  pthread_mutex_t *lock = &batcher_of(line->model)->lock;
  for (int64_t now;
       line->waiting_count && !line->starting && next_start(line) <= (now = td_now_ns());) {
    line->starting = true;
    td_error err;
    td_inference_state *oldest = TAILQ_FIRST(&line->waiting);
    td_status status = check_wanted(oldest->inference, now, &err);
    td_batch *batch = status == TD_OK ? open_batch(line) : NULL;
    if (batch) {
      fill(line, batch, now);
      pthread_mutex_unlock(lock);
      td_batch_start(batch);
    } else {
      if (status == TD_OK) status = td_out_of_memory(&err, sizeof *batch);
      turn_away(line, oldest, status, &err);
    }
    pthread_mutex_lock(lock);
    line->starting = false;
  }
  if (!line->starting) set_timer(line);
  pthread_mutex_unlock(lock);
}

/* A line with an alarm has a request, or a thread that is starting its last: either has the model.
 */
static void end_delay(td_alarm *alarm) {
  td_line *line = TD_CONTAINER_OF(alarm, td_line, delay);
  td_model *model = td_model_retain(line->model);
  start_and_unlock(line);
  td_model_release(model);
}

/* Puts the members back at the head of the line. */
static void split(td_line *line, td_batch *batch) {
  for (td_inference_state *last; (last = TAILQ_LAST(&batch->members, td_inference_list));) {
    TAILQ_REMOVE(&batch->members, last, link);
    TAILQ_INSERT_HEAD(&line->waiting, last, link);
    count_waiting(line, last, 1);
    last->batch = NULL;
    last->most_members = (batch->member_count + 1) / 2;
  }
}

static void batch_done(td_batch *batch, td_status status, const td_error *err) {
  int64_t now = td_now_ns();
  pthread_mutex_lock(&batcher_of(batch->model)->lock);
  td_line *line = batch->model->lines[batch->job.tenant->number];
  line->running--;
  if (status == TD_OK)
    td_tally_batch(&line->tally, batch->rows, &batch->times, now);
  else if (batch->member_count > 1)
    split(line, batch);
  td_inference_state *first = TAILQ_FIRST(&batch->members);
  for (td_inference_state *member = first; member; member = TAILQ_NEXT(member, link)) {
    let_go(member);
    if (status == TD_OK)
      td_tally_success(&line->tally, &batch->times, member->arrived_at, now);
    else
      td_tally_failure(&line->tally, member->arrived_at, now);
  }
  /* The next batch goes first, so that the device works while these replies are written. */
  start_and_unlock(line);
  for (td_inference_state *member = first, *next; member; member = next) {
    next = TAILQ_NEXT(member, link);
    member->inference->done(member->inference, status, err);
  }
  td_batch_release(batch);
}

static bool is_abandoned(const td_batch *batch) {
  for (td_inference_state *at = TAILQ_FIRST(&batch->members); at; at = TAILQ_NEXT(at, link))
    if (!at->inference->cancelled) return false;
  return true;
}

/* Ends a request that is cancelled or late, unless a batch mate is still wanted. A batch that runs
 * is stopped only if all have cancelled. The lock is given up. */
static void withdraw(td_inference_state *request) {
  td_inference *inference = request->inference;
  td_batch *batch = request->batch;
  int64_t now = td_now_ns();
  if (!batch) {
    td_error err;
    turn_away(inference->model->lines[inference->tenant->number], request,
              check_wanted(inference, now, &err), &err);
    return;
  }
  bool cancelled = is_abandoned(batch), late = now >= batch->job.deadline_ns;
  batch->references++;
  pthread_mutex_unlock(&batcher_of(batch->model)->lock);
  if (cancelled)
    td_job_cancel(&batch->job);
  else if (late)
    td_job_withdraw(&batch->job);
  td_batch_release(batch);
}

static void expire(td_alarm *alarm) {
  withdraw(TD_CONTAINER_OF(alarm, td_inference_state, expiry));
}

/* The batcher is locked. *out_batch is set for a request that skips the line. */
static td_status admit(td_line *line, td_inference_state *request, td_batch **out_batch,
                       td_error *err) {
  const td_model *model = line->model;
  TD_TRY(check_wanted(request->inference, request->arrived_at, err));
  if (!model->info.batches || (!line->waiting_count && line->running < model->replica_count)) {
    *out_batch = open_batch(line);
    if (!*out_batch) return td_out_of_memory(err, sizeof(td_batch));
    join(*out_batch, request);
  } else {
    TD_TRY(check_room(line, err));
    request->most_members = SIZE_MAX;
    TAILQ_INSERT_TAIL(&line->waiting, request, link);
    count_waiting(line, request, 1);
  }
  request->inference->pending = request;
  request->expiry.ring = expire;
  td_timer_set(batcher_of(model)->timer, &request->expiry, request->inference->deadline_ns);
  return TD_OK;
}

td_status td_batcher_submit(td_inference_state *request, td_error *err) {
  td_model *model = request->inference->model;
  td_batcher *batcher = batcher_of(model);
  request->inference->submitted_to = batcher;
  pthread_mutex_lock(&batcher->lock);
  td_line *line = line_of(model, request->inference->tenant);
  td_batch *batch = NULL;
  td_status status = line ? admit(line, request, &batch, err) : td_out_of_memory(err, sizeof *line);
  if (status == TD_OK && !batch) {
    td_model_retain(model);
    start_and_unlock(line);
    td_model_release(model);
    return TD_OK;
  }
  pthread_mutex_unlock(&batcher->lock);
  if (batch) td_batch_start(batch);
  return status;
}

void td_batcher_refuse(td_inference *inference, int64_t arrived_at, td_status status,
                       const td_error *err) {
  td_batcher *batcher = batcher_of(inference->model);
  pthread_mutex_lock(&batcher->lock);
  td_line *line = line_of(inference->model, inference->tenant);
  if (line) td_tally_failure(&line->tally, arrived_at, td_now_ns());
  pthread_mutex_unlock(&batcher->lock);
  inference->done(inference, status, err);
}

void td_batcher_cancel(td_batcher *batcher, td_inference *inference) {
  pthread_mutex_lock(&batcher->lock);
  if (inference->pending)
    withdraw(inference->pending);
  else
    pthread_mutex_unlock(&batcher->lock);
}

td_status td_batcher_create(int max_waiting, td_batcher **out_batcher, td_error *err) {
  td_batcher *batcher = calloc(1, sizeof *batcher);
  if (!batcher) return td_out_of_memory(err, sizeof *batcher);
  batcher->max_waiting = max_waiting;
  pthread_mutex_init(&batcher->lock, NULL);
  td_status status = td_timer_create("td-batch", &batcher->lock, &batcher->timer, err);
  if (status == TD_OK)
    *out_batcher = batcher;
  else
    td_batcher_destroy(batcher);
  return status;
}

void td_batcher_destroy(td_batcher *batcher) {
  if (!batcher) return;
  td_timer_destroy(batcher->timer);
  pthread_mutex_destroy(&batcher->lock);
  free(batcher);
}

bool td_batcher_report(td_model *model, int tenant, td_line_report *out_report) {
  pthread_mutex_lock(&batcher_of(model)->lock);
  const td_line *line = model->lines[tenant];
  if (line) *out_report = (td_line_report){line->tally.totals, line->waiting_count};
  pthread_mutex_unlock(&batcher_of(model)->lock);
  return line;
}

td_status td_model_report(td_model *model, const td_tenant *viewer, td_arena *arena,
                          td_model_statistics *out_statistics, td_error *err) {
  td_tally sum = {.capacity = size_capacity(model)};
  sum.sizes = TD_ARENA_NEW(arena, td_batch_total, sum.capacity);
  if (!sum.sizes) return td_out_of_memory(err, sum.capacity * sizeof *sum.sizes);
  bool admin = viewer->admin;
  pthread_mutex_lock(&batcher_of(model)->lock);
  for (int i = 0; i < TD_MAX_TENANTS; i++)
    if (model->lines[i] && (admin || i == viewer->number))
      td_tally_merge(&sum, &model->lines[i]->tally);
  pthread_mutex_unlock(&batcher_of(model)->lock);
  *out_statistics = sum.totals;
  return TD_OK;
}
