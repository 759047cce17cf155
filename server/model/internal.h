/* What the files of this folder share: a loaded model, and what all models have in common. */
#ifndef TD_MODEL_INTERNAL_H
#define TD_MODEL_INTERNAL_H

#include <pthread.h>

#include "server/model/ports.h"

typedef struct td_batcher td_batcher;
typedef struct td_line td_line;
typedef struct td_variant_cache td_variant_cache;

typedef struct {
  td_engine *engine;
  td_tenant payer; /* Holds the models' memory, under no limit but the daemon's. */
  td_variant_cache *variants;
  td_batcher *batcher;
  pthread_mutex_t lock; /* Guards the count. */
  pthread_cond_t model_gone;
  int model_count;
} td_serving;

td_serving *td_repository_serving(td_repository *repository);

/* The weights on one device. */
typedef struct {
  int memory;
  td_buffer **weights;
  atomic_int running;
} td_replica;

struct td_model {
  td_model_info info;
  td_serving *serving;
  atomic_int references;
  atomic_int keepers; /* Each variant, and one for all the references. */
  td_network *network;
  td_ports inputs, outputs;
  td_replica *replicas;
  size_t replica_count;
  /* By input: some variant has taken a shape from its values. Requests then run one by one. */
  atomic_bool *decides_shapes;
  atomic_bool reads_values;
  td_arena arena;
  td_hold hold; /* For the arena. */
  td_status refusal;
  td_error refusal_text;
  td_line *lines[TD_MAX_TENANTS]; /* By tenant, and under the batcher's lock. */
};

/* Where one version's files are. */
typedef struct {
  const char *name;
  int64_t version;
  const char *home;          /* The model's folder, which has the config and the labels. */
  const char *folder, *file; /* For td_network_open(). */
} td_model_source;

/* Gives one reference. The model keeps nothing of source or config. May take seconds. */
TD_MUST_USE td_status td_model_load(td_serving *serving, const td_model_source *source,
                                    const td_model_config *config, td_model **out_model,
                                    td_error *err);

static inline td_model *td_model_retain(td_model *model) {
  model->references++;
  return model;
}

/* Takes one from keepers. */
void td_model_let_go(td_model *model);

/* Gives a reference to the bytes of a host buffer, which may be NULL, in that memory. */
TD_MUST_USE td_status td_model_place(td_serving *serving, td_buffer *host, int memory,
                                     td_buffer **out_buffer, td_error *err);

#endif
