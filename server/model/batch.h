/* Requests of one tenant that run as one job. A request that runs alone is a batch of one. */
#ifndef TD_MODEL_BATCH_H
#define TD_MODEL_BATCH_H

#include "server/model/statistics.h"
#include "server/model/timer.h"
#include "server/model/variants.h"

typedef struct td_batch td_batch;

/* An inference that has been checked against its model. */
typedef struct td_inference_state {
  td_inference *inference;
  size_t *places; /* By the model's input: which of the request's it is. */
  bool *wanted;   /* By the model's output. */
  td_inference_output *outputs;
  int64_t rows, arrived_at;

  /* The batcher's. */
  td_batch *batch;     /* NULL while it waits. */
  size_t most_members; /* Of its next batch. */
  td_alarm expiry;
  TAILQ_ENTRY(td_inference_state) link;
} td_inference_state;

typedef TAILQ_HEAD(td_inference_list, td_inference_state) td_inference_list;

struct td_batch {
  td_model *model;
  td_inference_list members;
  size_t member_count;
  int64_t rows;
  /* Fires once, on any thread. On TD_OK the members have their outputs. */
  void (*done)(td_batch *batch, td_status status, const td_error *err);
  td_batch_times times; /* Set for done, on TD_OK. */

  /* The batch's own. */
  atomic_int references;
  td_replica *replica;
  td_variant_wish wish;
  td_model_variant *variant;
  int64_t submitted_at;
  td_arena arena;
  td_job job; /* Any thread with a reference may cancel it, also before the start. */
  char first_block[4096];
};

/* Gives an empty batch with one reference, or NULL. It has a reference to the model. */
td_batch *td_batch_create(td_model *model, td_tenant *tenant);

/* Whether two requests differ only in their values and their rows. */
bool td_batch_can_share(const td_inference_state *a, const td_inference_state *b);

void td_batch_add(td_batch *batch, td_inference_state *member);

void td_batch_start(td_batch *batch);

void td_batch_release(td_batch *batch);

#endif
