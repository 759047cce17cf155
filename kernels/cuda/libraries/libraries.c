#include "kernels/cuda/libraries/libraries.h"

#include <stdio.h>
#include <stdlib.h>

enum { UNTRIED, TRUSTED, DISTRUSTED };
enum { MOST_COMPLAINTS = 64 }; /* Clients could cause them without end. */

void td_cuda_libraries_init(td_cuda_libraries *libraries, td_device_pool *pool) {
  *libraries = (td_cuda_libraries){
      .pool = pool,
      .cublaslt = {&td_cublaslt, .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP},
      .cudnn = {&td_cudnn, .lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP},
      .lock = PTHREAD_MUTEX_INITIALIZER};
}

static void close_library(td_library_instance *library) {
  if (library->state) library->calls->close(library->state);
  free(library->state);
}

void td_cuda_libraries_destroy(td_cuda_libraries *libraries) {
  close_library(&libraries->cudnn);
  close_library(&libraries->cublaslt);
  td_cuda_stream_destroy(&libraries->stream);
}

static td_status open_library(td_library_instance *library, td_error *err) {
  void *state = calloc(1, library->calls->state_bytes);
  if (!state) return td_out_of_memory(err, library->calls->state_bytes);
  td_status status = library->calls->open(state, &library->version, err);
  if (status == TD_OK)
    library->state = state;
  else
    free(state);
  return status;
}

/* missing says why the library is not even to be tried, or is NULL. */
static bool open_once(td_cuda_device *device, td_library_instance *library, const char *missing) {
  if (library->tried) return library->state;
  pthread_mutex_lock(&library->lock);
  if (!library->tried) {
    td_error err;
    if (!library->calls->open) missing = "the CUDA module was built without its headers";
    if (!missing && open_library(library, &err) != TD_OK) missing = err.text;
    if (missing)
      td_cuda_log(device, true, "uses slower kernels in place of %s: %s", library->calls->name,
                  missing);
    library->tried = true;
  }
  pthread_mutex_unlock(&library->lock);
  return library->state;
}

td_library_instance *td_cuda_libraries_load(td_cuda_libraries *libraries, const td_routine *routine,
                                            td_cuda_thresholds thresholds) {
  const td_cuda_library *calls = td_cuda_library_for(routine, thresholds);
  if (!calls) return NULL;
  td_cuda_device *device = libraries->pool->device;
  bool has_cublaslt = open_once(device, &libraries->cublaslt, NULL);
  if (calls == &td_cublaslt) return has_cublaslt ? &libraries->cublaslt : NULL;
  /* cuDNN loads cuBLASLt by name in the middle of a call, and aborts if it cannot. */
  const char *missing = has_cublaslt ? NULL : "it needs cuBLASLt";
  return open_once(device, &libraries->cudnn, missing) ? &libraries->cudnn : NULL;
}

typedef struct {
  char text[96];
} way_name;

static way_name name_way(const td_cuda_way *way, const td_routine *routine) {
  static const char *const kinds[] = {"matmul", "conv", "max_pool", "avg_pool"};
  static const char *const fusions[] = {"", " with sums fused", " with sums and relu fused"};
  way_name name;
  snprintf(name.text, sizeof name.text, "%s %zu for %s %s%s", way->library->calls->name,
           way->library->version, td_dtype_name(routine->result.type.dtype), kinds[routine->kind],
           fusions[way->fusion]);
  return name;
}

static td_status make_stream(td_cuda_libraries *libraries, td_error *err) {
  if (libraries->stream.handle) return TD_OK;
  td_status status = td_cuda_stream_init(&libraries->stream, libraries->pool->device, err);
  if (status != TD_OK) {
    td_cuda_stream_destroy(&libraries->stream);
    libraries->stream = (td_cuda_stream){0};
  }
  return status;
}

static bool is_trusted(td_cuda_libraries *libraries, const td_cuda_way *way,
                       const td_routine *routine, const td_cuda_routine_kernels *kernels) {
  td_cuda_device *device = libraries->pool->device;
  unsigned kind = td_cuda_trial_kind(routine, way->fusion);
  uint8_t *verdict = &libraries->verdicts[kind];
  pthread_mutex_lock(&libraries->lock);
  if (*verdict == UNTRIED) {
    td_error err;
    td_status status = make_stream(libraries, &err);
    if (status == TD_OK)
      status = td_cuda_try(*way, routine, kernels, libraries->pool, &libraries->stream, &err);
    *verdict = status == TD_OK ? TRUSTED : status == TD_UNAVAILABLE ? DISTRUSTED : UNTRIED;
    uint64_t bit = (uint64_t)1 << kind / TD_CUDA_TRIAL_FORMS;
    if (*verdict == TRUSTED) {
      if (!(libraries->announced & bit))
        td_cuda_log(device, false, "uses %s", name_way(way, routine).text);
      libraries->announced |= bit;
    } else if (libraries->complaints++ < MOST_COMPLAINTS) {
      /* A library that does not fuse can still multiply. */
      td_cuda_log(device, !way->fusion, "does not use %s: %s", name_way(way, routine).text,
                  err.text);
    }
  }
  bool trusted = *verdict == TRUSTED;
  pthread_mutex_unlock(&libraries->lock);
  return trusted;
}

/* The libraries' other activations are coarser than ours. A 16-bit result may be rounded before
 * relu, which changes nothing, but before another activation only where a library has no choice. */
static bool is_worth_trying(const td_routine *routine, td_cuda_fusion fusion) {
  td_activation activation = routine->product.activation;
  if (fusion == TD_FUSES_RELU) return activation == TD_ACTIVATION_RELU;
  if (fusion == TD_FUSES_NOTHING) return true;
  return (routine->operands[2].given || routine->operands[3].given) &&
         (routine->kind == TD_ROUTINE_CONV || activation <= TD_ACTIVATION_RELU);
}

void td_cuda_find_ways(td_cuda_libraries *libraries, const td_routine *routine,
                       td_cuda_thresholds thresholds, const td_cuda_routine_kernels *kernels,
                       td_cuda_ways *out_ways) {
  *out_ways = (td_cuda_ways){0};
  td_library_instance *library = td_cuda_libraries_load(libraries, routine, thresholds);
  for (int fusion = TD_FUSES_RELU; library && fusion >= TD_FUSES_NOTHING; fusion--) {
    /* Only a launch tells whether cuDNN can fuse for a shape, so it keeps a way in reserve. */
    bool is_wanted = !out_ways->count || (library == &libraries->cudnn && !fusion);
    if (!is_wanted || !is_worth_trying(routine, (td_cuda_fusion)fusion)) continue;
    td_cuda_way way = {.library = library, .fusion = (td_cuda_fusion)fusion};
    td_error err;
    if (td_cuda_way_plan(&way, routine, thresholds, &err) == TD_OK) {
      if (is_trusted(libraries, &way, routine, kernels)) out_ways->ways[out_ways->count++] = way;
    } else if (!fusion && !out_ways->count && libraries->complaints++ < MOST_COMPLAINTS) {
      td_cuda_log(libraries->pool->device, false, "does not use %s of one shape: %s",
                  name_way(&way, routine).text, err.text);
    }
  }
}

td_status td_cuda_launch_ways(td_cuda_libraries *libraries, td_cuda_ways *ways,
                              const td_routine *routine, const td_cuda_kernel *finish,
                              const td_routine_io *io, td_cuda_queue *queue, bool *out_launched,
                              td_error *err) {
  *out_launched = true;
  for (int i = ways->failed; i < ways->count; i++) {
    td_status status = td_cuda_way_launch(&ways->ways[i], routine, finish, io, queue, err);
    /* A recording may fail for reasons of its own, and is then not used. */
    if (status != TD_UNAVAILABLE || queue->device->fault || queue->records) return status;
    int expected = i;
    if (atomic_compare_exchange_strong(&ways->failed, &expected, i + 1) &&
        libraries->complaints++ < MOST_COMPLAINTS)
      td_cuda_log(queue->device, true, "stops using %s of one shape: %s",
                  name_way(&ways->ways[i], routine).text, err->text);
  }
  *out_launched = false;
  return TD_OK;
}
