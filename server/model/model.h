/* The model repository, as the inference protocol sees it. Any thread may call. */
#ifndef TD_MODEL_MODEL_H
#define TD_MODEL_MODEL_H

#include "kernels/base/text.h"
#include "server/engine/engine.h"
#include "server/model/config.h"
#include "server/network/network.h"
#include "server/observe/hook.h"

typedef struct td_repository td_repository;

/* Lists the models in folder as loading. The engine has its devices, and outlives the repository.
 * With a model_name, the folder may be that one model's own. */
TD_MUST_USE td_status td_repository_open(const char *folder, const char *model_name,
                                         td_engine *engine, td_repository **out_repository,
                                         td_error *err);

/* Call it once, before any change. Loads those models on the repository's own thread, logs how each
 * fared, and then fires loaded, unless the repository was stopped. */
void td_repository_load_all(td_repository *repository, td_hook loaded);

/* Whether it could be opened. */
TD_MUST_USE td_status td_repository_check(const char *folder, const char *model_name,
                                          td_error *err);

/* No load or change begins from now on. Takes NULL too. */
void td_repository_stop(td_repository *repository);

/* Every inference and change must be done, and every reference released. Takes NULL too. */
void td_repository_close(td_repository *repository);

/* A counted reference to one loaded version. It stays good, and can run, after an unload. */
typedef struct td_model td_model;

#define TD_LATEST_VERSION (-1)

/* Finds a version that is ready. An unknown model is TD_NOT_FOUND, and one that is not
 * loaded is TD_UNAVAILABLE, with the reason. A NULL repository has no models, here and below. */
TD_MUST_USE td_status td_repository_acquire(td_repository *repository, const char *name,
                                            int64_t version, td_model **out_model, td_error *err);

/* Takes NULL too. It does not block. */
void td_model_release(td_model *model);

/* An input or an output, as clients see it: after the config's reshape, and with the batch axis. */
typedef struct {
  td_port port;
  td_image_format format;
  const char *const *labels;
  size_t label_count;
  const char *label_filename; /* Or NULL. */
} td_model_port;

/* It lasts as long as the reference. */
typedef struct {
  const char *name;
  int64_t version;
  const char *device; /* "cpu" or "cuda:N"; several are joined by commas. */
  td_dtype precision;
  const char *filename;
  const td_model_port *inputs, *outputs;
  size_t input_count, output_count;
  /* The ports as clients are shown them: first those that the config lists, in its order. */
  const size_t *input_order, *output_order;
  const td_model_parameter *parameters; /* The config's, apart from the precision. */
  size_t parameter_count;
  size_t weight_bytes;
  int64_t max_batch_size; /* If above 0, the first axis of every port is a batch. */
  bool batches;           /* Requests are batched with one another. */
  int64_t max_queue_delay_us;
} td_model_info;

const td_model_info *td_model_describe(const td_model *model);

typedef struct {
  uint64_t count, ns;
} td_duration_total;

typedef struct {
  int64_t size;
  td_duration_total compute_input, compute_infer, compute_output;
} td_batch_total;

typedef struct {
  uint64_t last_inference_ms; /* Since 1970. */
  uint64_t inference_count, execution_count;
  td_duration_total success, fail, queue, compute_input, compute_infer, compute_output;
  const td_batch_total *batches; /* The sizes that have run, in rising order. */
  size_t batch_count;
} td_model_statistics;

/* An admin is given the totals of all tenants, and another its own. */
TD_MUST_USE td_status td_model_report(td_model *model, const td_tenant *viewer, td_arena *arena,
                                      td_model_statistics *out_statistics, td_error *err);

typedef enum { TD_MODEL_READY, TD_MODEL_LOADING, TD_MODEL_UNAVAILABLE } td_model_state;

typedef struct {
  const char *name;
  int64_t version; /* TD_LATEST_VERSION for a model that has none. */
  td_model_state state;
  const char *reason; /* Empty if there is nothing to say. */
} td_model_entry;

/* Every version of every model, by name and then version. All of it is in arena. */
TD_MUST_USE td_status td_repository_list(td_repository *repository, td_arena *arena,
                                         const td_model_entry **out_entries, size_t *out_count,
                                         td_error *err);

/* False while the start loads, and until each model that failed then is loaded or unloaded. */
bool td_repository_is_ready(td_repository *repository);

/* The families of /metrics that are about models. */
void td_repository_write_metrics(td_repository *repository, const td_tenant *viewer, td_text *out);

/* A change to the repository, made on its own thread. The caller owns it until done. */
typedef struct td_model_change td_model_change;
struct td_model_change {
  /* REFRESH only looks for new folders, so that a list shows them. A load of a model that is loaded
   * reads it again, and the old one serves until then, and on if that fails. */
  enum { TD_MODEL_LOAD, TD_MODEL_UNLOAD, TD_MODEL_REFRESH } kind;
  const char *name;
  /* Fires exactly once, on any thread and maybe at once, and must not block. */
  void (*done)(td_model_change *change, td_status status, const td_error *err);

  /* The repository's own. */
  td_repository *repository;
  td_task task;
};

/* The caller has checked that the tenant may. */
void td_repository_change(td_repository *repository, td_model_change *change);

#endif
