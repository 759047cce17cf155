/* Picks the device of a job. */
#include <string.h>

#include "kernels/ops/plugin.h"
#include "server/engine/internal.h"

static bool is_gpu_name(const char *name) {
  return !strcmp(name, "cuda") || !strncmp(name, "cuda:", strlen("cuda:"));
}

/* A device called "cuda" stands for all the GPUs that could not be reached. */
bool td_device_answers_to(const td_device *device, const char *name) {
  if (!*name || !strcmp(name, device->name) || !strcmp(name, "auto")) return true;
  return is_gpu_name(name) && is_gpu_name(device->name) &&
         (!strcmp(name, "cuda") || !strcmp(device->name, "cuda"));
}

td_cost td_cost_on(const td_job *job, const td_device *device, size_t bindings) {
  td_cost cost = td_cached_plan_cost(job->cached, device->in_cache);
  size_t speed = (size_t)device->backend->bus_bytes_per_ns;
  for (size_t slot = 0; speed && slot < bindings; slot++) {
    const td_binding *binding = &job->bindings[slot];
    bool is_output = slot >= job->plan->input_count;
    if (binding->kind == TD_BOUND_RESIDENT && (is_output || binding->memory == device->memory))
      cost.ns -= (int64_t)TD_MIN(job->plan->slot_bytes[slot] / speed, (size_t)cost.ns);
  }
  return cost;
}

static int64_t outstanding_ns(td_device *device) {
  pthread_mutex_lock(&device->lock);
  int64_t ns = device->sched.outstanding_ns;
  pthread_mutex_unlock(&device->lock);
  return ns;
}

static bool can_ever_fit(const td_job *job, const td_device *device, td_cost cost) {
  return cost.workspace_bytes <= job->engine->quotas[device->memory].limit &&
         cost.workspace_bytes <= job->tenant->accounts[device->memory].limit;
}

/* Load only parts GPUs, and not for a job that requires a contract: that one must land on the same
 * device every time. */
static bool beats_choice(td_job *job, const size_t *pull, td_device *device, td_cost cost) {
  int memory = device->memory, chosen = job->device->memory;
  if (pull[memory] != pull[chosen]) return pull[memory] > pull[chosen];
  if (memory == job->home || chosen == job->home) return memory == job->home;
  bool fits = can_ever_fit(job, device, cost);
  if (fits != can_ever_fit(job, job->device, job->cost)) return fits;
  if (job->program->require || memory == TD_HOST_MEMORY || chosen == TD_HOST_MEMORY)
    return cost.ns < job->cost.ns;
  return cost.ns - job->cost.ns < outstanding_ns(job->device) - outstanding_ns(device);
}

/* The resident bytes in each memory. An empty tensor counts as one, so that it draws the job too.
 */
static void weigh_inputs(const td_job *job, size_t *out_pull) {
  memset(out_pull, 0, (size_t)job->engine->memory_count * sizeof *out_pull);
  for (size_t i = 0; i < job->plan->input_count; i++) {
    const td_binding *input = &job->bindings[i];
    if (input->kind == TD_BOUND_RESIDENT)
      out_pull[input->memory] += input->buffer ? input->buffer->bytes : 1;
  }
}

/* The first use of a plugin's op in a dtype for which it has no CUDA expression, or NULL. */
static const td_instr *find_cpu_only(const td_plan *plan) {
  if (td_op_count() == TD_OP_COUNT) return NULL;
  for (const td_step *step = plan->steps; step < plan->steps + plan->step_count; step++)
    for (int i = 0; step->kind == TD_STEP_GROUP && i < step->group.instr_count; i++) {
      const td_instr *instr = &step->group.instrs[i];
      const td_plugin_op *row = instr->code == TD_INSTR_APPLY ? td_as_plugin(instr->op) : NULL;
      if (row && !row->cuda[instr->dtype]) return instr;
    }
  return NULL;
}

static td_status refuse_gpu(const td_job *job, const td_instr *instr, td_error *err) {
  td_status status =
      td_refuse(err, UNIMPLEMENTED,
                "%s: its plugin has no CUDA expression for %s, so it runs only on the CPU%s",
                instr->op->name, td_dtype_name(instr->dtype),
                td_device_of(job->engine, TD_HOST_MEMORY) ? "; ask for the device cpu or auto"
                                                          : ", which this daemon does not serve");
  if (job->plan->node_count > 1) td_error_prefix(err, "node %u", instr->node);
  return status;
}

td_status td_place(td_job *job, td_error *err) {
  td_engine *engine = job->engine;
  size_t pull[TD_MAX_MEMORIES];
  weigh_inputs(job, pull);
  const td_instr *cpu_only = find_cpu_only(job->plan);
  bool passed_gpu = false;
  for (size_t i = 0; i < engine->device_count; i++) {
    td_device *device = &engine->devices[i];
    if (!td_device_answers_to(device, job->device_name) || device->unusable) continue;
    if (cpu_only && device->memory != TD_HOST_MEMORY) {
      passed_gpu = true;
      continue;
    }
    td_cost cost = td_cost_on(job, device, job->plan->input_count);
    if (job->device && !beats_choice(job, pull, device, cost)) continue;
    job->device = device;
    job->cost = cost;
    job->placed_on = device->name;
    job->placed_in = device->memory;
  }
  if (job->device) return TD_OK;
  return passed_gpu ? refuse_gpu(job, cpu_only, err)
                    : td_refuse_device(engine, job->device_name, err);
}

td_status td_refuse_device(td_engine *engine, const char *name, td_error *err) {
  const td_device *unusable = NULL;
  for (size_t i = 0; i < engine->device_count; i++) {
    const td_device *device = &engine->devices[i];
    if (td_device_answers_to(device, name) && (!unusable || device->backend)) unusable = device;
  }
  if (unusable && unusable->backend)
    return td_refuse(err, DEVICE_FAULT, "%s has failed and is out of service: %s", unusable->name,
                     unusable->reason);
  if (unusable)
    return td_refuse(err, NO_DEVICE, "the device %s is unusable: %s", td_quote(name).text,
                     unusable->reason);
  return td_refuse(err, NO_DEVICE, "there is no device %s; this daemon has %s", td_quote(name).text,
                   td_engine_list_devices(engine).text);
}
