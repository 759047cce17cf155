#include "server/model/batch.h"

#include <stdlib.h>
#include <string.h>

#include "kernels/base/clock.h"
#include "server/engine/transfer.h"

static td_batch *from_job(td_job *job) { return TD_CONTAINER_OF(job, td_batch, job); }

static const td_type *type_of(const td_inference_state *member, size_t port) {
  return &member->inference->inputs[member->places[port]].type;
}

bool td_batch_can_share(const td_inference_state *a, const td_inference_state *b) {
  const td_model *model = a->inference->model;
  for (size_t port = 0; port < model->inputs.count; port++) {
    const td_shape *x = &type_of(a, port)->shape, *y = &type_of(b, port)->shape;
    if (x->rank != y->rank ||
        memcmp(x->extents + 1, y->extents + 1, (size_t)(x->rank - 1) * sizeof *x->extents) != 0)
      return false;
  }
  return !memcmp(a->wanted, b->wanted, model->outputs.count);
}

/* The members' elements, one after another. */
static void gather(const td_batch *batch, size_t port, size_t offset, size_t bytes, char *out) {
  for (td_inference_state *member = TAILQ_FIRST(&batch->members); member && bytes;
       member = TAILQ_NEXT(member, link)) {
    size_t size = td_type_bytes(type_of(member, port)), skipped = TD_MIN(offset, size);
    size_t part = TD_MIN(size - skipped, bytes);
    if (part) member->inference->load(member->inference, member->places[port], skipped, part, out);
    offset -= skipped, out += part, bytes -= part;
  }
}

static void read_argument(void *context, size_t port, void *out) {
  const td_batch *batch = context;
  gather(batch, port, 0, td_type_bytes(&batch->wish.arguments[port].type), out);
}

static void load(td_job *job, size_t input, size_t offset, size_t bytes, void *out) {
  const td_batch *batch = from_job(job);
  gather(batch, batch->variant->lowered->sources[input].index, offset, bytes, out);
}

static void loaded(td_job *job) {
  from_job(job)->times.input_ns = td_now_ns() - from_job(job)->submitted_at;
}

static void share_out(td_batch *batch) {
  const td_model_variant *variant = batch->variant;
  bool has_batch_axis = batch->wish.rows;
  int64_t row = 0;
  for (td_inference_state *member = TAILQ_FIRST(&batch->members); member;
       member = TAILQ_NEXT(member, link)) {
    for (size_t i = 0; i < member->inference->output_count; i++) {
      td_inference_output *output = &member->outputs[i];
      size_t port = (size_t)(output->port - batch->model->outputs.ports);
      td_buffer *buffer = batch->job.outputs[variant->output_places[port]];
      output->type = variant->output_types[port];
      output->buffer = buffer ? td_buffer_retain(buffer) : NULL;
      if (!has_batch_axis) continue;
      output->offset = td_type_bytes(&output->type) / (size_t)batch->rows * (size_t)row;
      output->type.shape.extents[0] = member->rows;
    }
    row += member->rows;
  }
}

static void conclude(td_job *job, td_status status, const td_error *err) {
  td_batch *batch = from_job(job);
  if (status == TD_OK) {
    share_out(batch);
    batch->times.run_began_at = batch->submitted_at + job->queue_ns;
    batch->times.run_ns = job->run_ns;
  }
  if (batch->replica) batch->replica->running--;
  td_job_release(job);
  td_variant_release(batch->variant);
  batch->done(batch, status, err);
}

static void fail(td_batch *batch, td_status status, td_error *err) {
  conclude(&batch->job, td_job_explain(&batch->job, status, err), err);
}

/* The least busy of those whose device works. */
static size_t choose_replica(const td_model *model) {
  size_t best = 0;
  int least = INT32_MAX;
  for (size_t i = 0; model->replica_count > 1 && i < model->replica_count; i++) {
    td_error fault;
    int running = model->replicas[i].running;
    if (running < least &&
        td_engine_check_memory(model->serving->engine, model->replicas[i].memory, &fault) == TD_OK)
      best = i, least = running;
  }
  return best;
}

/* On TD_OK the batch is done, or will be. */
static td_status submit(td_batch *batch, td_error *err) {
  td_job *job = &batch->job;
  for (size_t i = 0; batch->member_count > 1 && i < batch->model->inputs.count; i++)
    if (batch->variant->lowered->was_read[i])
      return td_fail(err, TD_FAILED_PRECONDITION, "an input decides a shape, so each runs alone");
  size_t replica = choose_replica(batch->model);
  batch->replica = &batch->model->replicas[replica];
  batch->replica->running++;
  job->program = &batch->variant->lowered->program;
  job->bindings = batch->variant->bindings[replica];
  job->device_name = td_engine_memory_name(job->engine, batch->replica->memory);
  TD_TRY(td_job_use_plan(job, batch->variant->plan, err));
  batch->submitted_at = td_now_ns();
  td_job_submit(job);
  return TD_OK;
}

static td_status make_and_submit(td_batch *batch, td_error *err) {
  /* Another batch may have made it meanwhile. */
  TD_TRY(td_variant_find(&batch->wish, &batch->arena, &batch->variant, err));
  if (!batch->variant) TD_TRY(td_variant_make(&batch->wish, &batch->job, &batch->variant, err));
  return submit(batch, err);
}

static void resume(td_job *job, td_status status, const td_error *failure) {
  td_error err;
  if (status == TD_OK)
    status = make_and_submit(from_job(job), &err);
  else
    err = *failure;
  if (status != TD_OK) fail(from_job(job), status, &err);
}

/* On TD_OK the batch is done, or will be. */
static td_status start(td_batch *batch, td_error *err) {
  td_model *model = batch->model;
  const td_inference_state *first = TAILQ_FIRST(&batch->members);
  size_t count = model->inputs.count;
  td_argument *arguments = TD_ARENA_NEW(&batch->arena, td_argument, count);
  if (!arguments) return td_out_of_memory(err, count * sizeof *arguments);
  for (size_t port = 0; port < count; port++) {
    td_type joined = *type_of(first, port);
    if (batch->member_count > 1) joined.shape.extents[0] = batch->rows;
    td_ports_to_network(&model->inputs, port, &joined);
    arguments[port] = (td_argument){.read = read_argument, .context = batch};
    TD_TRY(td_type_make(joined.dtype, joined.shape.extents, (size_t)joined.shape.rank,
                        &arguments[port].type, err));
  }
  batch->wish = (td_variant_wish){model, arguments, first->wanted,
                                  model->info.max_batch_size ? batch->rows : 0};
  TD_TRY(td_variant_find(&batch->wish, &batch->arena, &batch->variant, err));
  return batch->variant ? submit(batch, err) : td_job_defer(&batch->job, err);
}

void td_batch_start(td_batch *batch) {
  td_error err;
  td_status status = start(batch, &err);
  if (status != TD_OK) fail(batch, status, &err);
}

td_batch *td_batch_create(td_model *model, td_tenant *tenant) {
  td_batch *batch = malloc(sizeof *batch);
  if (!batch) return NULL;
  memset(batch, 0, offsetof(td_batch, job.refusal_text));
  batch->model = td_model_retain(model);
  batch->references = 1;
  TAILQ_INIT(&batch->members);
  td_arena_init(&batch->arena, batch->first_block, sizeof batch->first_block, SIZE_MAX);
  td_job *job = &batch->job;
  job->engine = model->serving->engine;
  job->tenant = tenant;
  job->home = TD_NO_HOME;
  job->deadline_ns = INT64_MIN;
  job->arena = &batch->arena;
  job->load = load;
  job->loaded = loaded;
  job->resume = resume;
  job->done = conclude;
  td_job_charge_arena(job);
  return batch;
}

/* The job is of use for as long as any member can wait. */
void td_batch_add(td_batch *batch, td_inference_state *member) {
  TAILQ_INSERT_TAIL(&batch->members, member, link);
  batch->member_count++;
  batch->rows += member->rows;
  batch->job.deadline_ns = TD_MAX(batch->job.deadline_ns, member->inference->deadline_ns);
}

void td_batch_release(td_batch *batch) {
  if (--batch->references) return;
  td_model_release(batch->model);
  free(batch);
}
