#include "kernels/cuda/run.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/cuda/emit.h"

/* What a small call took beyond the CPU's time, on an H200 in a virtual machine. */
enum { LAUNCH_NS = 300000 };

enum { MOST_COMPILERS = 16, STEPS_PER_COMPILER = 2 };

/* What a walk over all the steps of a plan finds. */
typedef struct {
  size_t kernels;
  size_t extra_bytes[TD_CUDA_EXTRA_SLOTS];
  int64_t most_blocks;
  double ns;
} survey;

static td_cuda_passes passes_of(const td_plan *plan, size_t step, td_cuda_thresholds thresholds) {
  return (td_cuda_passes){
      .plan = plan, .group = &plan->steps[step].group, .thresholds = thresholds};
}

static void need(survey *found, size_t extra_slot, size_t bytes) {
  found->extra_bytes[extra_slot] = TD_MAX(found->extra_bytes[extra_slot], bytes);
}

static void survey_group(td_cuda_passes passes, survey *found) {
  const td_group *group = passes.group;
  double traffic = 0;
  for (int i = 0; i < group->instr_count; i++)
    if (td_cuda_can_fault(&group->instrs[i])) need(found, TD_CUDA_FAULT_SLOT, sizeof(uint32_t));
  for (int i = 0; i < group->load_count; i++)
    traffic += (double)td_shape_count(&group->shape) * (double)td_dtype_size(group->loads[i].dtype);
  for (int i = 0; i < group->store_count; i++)
    traffic += (double)passes.plan->slot_bytes[group->stores[i].slot];
  found->ns += traffic / TD_CUDA_DEVICE_BYTES_PER_NS;

  for (td_cuda_pass pass; td_cuda_next_pass(&passes, &pass); found->kernels++) {
    found->ns += TD_CUDA_KERNEL_NS;
    found->most_blocks = TD_MAX(found->most_blocks, pass.blocks);
    for (size_t i = 0; i < 2 && pass.partial_bytes[i]; i++)
      need(found, pass.partial_slot - passes.plan->slot_count + i, pass.partial_bytes[i]);
  }
}

/* Scratch serves whichever way is taken. No stage is larger than the first or a finish. */
static void survey_routine(const td_routine *routine, td_cuda_thresholds thresholds,
                           survey *found) {
  td_cuda_stage stage;
  td_cuda_stage_at(routine, thresholds, 0, &stage);
  need(found, 0, stage.scratch_bytes);
  if (routine->kind == TD_ROUTINE_GATHER || routine->kind == TD_ROUTINE_SCATTER)
    need(found, TD_CUDA_FAULT_SLOT, sizeof(td_fault_record));
  found->kernels += 2;
  found->most_blocks = TD_MAX(found->most_blocks, stage.blocks);
  bool multiplies = td_cuda_multiplies(routine);
  found->ns += (double)stage.stage_count * TD_CUDA_KERNEL_NS;
  if (td_cuda_library_for(routine, thresholds)) {
    need(found, 0, td_cuda_way_scratch(routine));
    found->ns += td_cuda_way_ns(routine);
  } else {
    found->ns +=
        (double)(multiplies ? 1 : stage.stage_count) * (double)stage.blocks * stage.block_ns;
  }
  if (!multiplies) return;
  td_cuda_finish_stage(routine, true, &stage);
  found->most_blocks = TD_MAX(found->most_blocks, stage.blocks);
}

static void survey_step(const td_plan *plan, size_t step, td_cuda_thresholds thresholds,
                        survey *found) {
  if (plan->steps[step].kind == TD_STEP_ROUTINE)
    survey_routine(plan->steps[step].routine, thresholds, found);
  else
    survey_group(passes_of(plan, step, thresholds), found);
}

static survey take_survey(const td_plan *plan, td_cuda_thresholds thresholds) {
  survey found = {0};
  for (size_t step = 0; step < plan->step_count; step++)
    survey_step(plan, step, thresholds, &found);
  return found;
}

td_cost td_cuda_estimate(const td_plan *plan, td_cuda_thresholds thresholds) {
  survey found = take_survey(plan, thresholds);
  size_t workspace = td_plan_bytes(plan, 0, plan->slot_count);
  for (int i = 0; i < TD_CUDA_EXTRA_SLOTS; i++)
    workspace = td_add_saturating(workspace, found.extra_bytes[i]);
  double copied = (double)td_plan_bytes(plan, 0, plan->input_count + plan->output_count);
  double ns = LAUNCH_NS + copied / TD_CUDA_BUS_BYTES_PER_NS + found.ns;
  return (td_cost){(int64_t)TD_MIN(ns, 0x1p62), .workspace_bytes = workspace};
}

/* Takes the kernel that text holds, and empties that. */
static td_status acquire(td_cuda_run *run, td_text *text, td_cuda_kernel **out_kernel,
                         td_error *err) {
  if (text->failed)
    return td_refuse(err, OUT_OF_MEMORY, "out of memory while writing a GPU kernel");
  text->length = 0;
  return td_kernel_cache_acquire(&run->context->kernels, text->data, out_kernel, err);
}

static td_cuda_routine_kernels kernels_of(const td_cuda_step *step) {
  return (td_cuda_routine_kernels){step->kernels[0], step->kernels[1]};
}

static td_status prepare_routine(td_cuda_run *run, const td_routine *routine, td_cuda_step *step,
                                 td_text *text, td_error *err) {
  td_cuda_thresholds thresholds = run->context->thresholds;
  td_cuda_stage stage;
  td_cuda_stage_at(routine, thresholds, 0, &stage);
  td_cuda_emit_stage(&stage, TD_CUDA_KERNEL_NAME, text);
  TD_TRY(acquire(run, text, &step->kernels[0], err));
  if (td_cuda_multiplies(routine)) {
    td_cuda_finish_stage(routine, true, &stage);
    td_cuda_emit_stage(&stage, TD_CUDA_KERNEL_NAME, text);
    TD_TRY(acquire(run, text, &step->kernels[1], err));
  }
  if (!td_cuda_library_for(routine, thresholds)) return TD_OK;
  step->ways = malloc(sizeof *step->ways);
  if (!step->ways) return td_out_of_memory(err, sizeof *step->ways);
  td_cuda_routine_kernels kernels = kernels_of(step);
  td_cuda_find_ways(&run->context->libraries, routine, thresholds, &kernels, step->ways);
  return TD_OK;
}

static td_status prepare_step(td_cuda_run *run, size_t number, td_text *text, td_error *err) {
  td_cuda_step *step = &run->steps[number];
  if (run->plan->steps[number].kind == TD_STEP_ROUTINE)
    return prepare_routine(run, run->plan->steps[number].routine, step, text, err);
  td_cuda_passes passes = passes_of(run->plan, number, run->context->thresholds);
  td_cuda_kernel **kernel = step->kernels;
  for (td_cuda_pass pass; td_cuda_next_pass(&passes, &pass); kernel++) {
    td_cuda_emit(passes.group, &pass.variant, TD_CUDA_KERNEL_NAME, text);
    TD_TRY(acquire(run, text, kernel, err));
  }
  return TD_OK;
}

typedef struct {
  td_cuda_run *run;
  atomic_size_t next_step;
  atomic_int status;
  td_error *err; /* Whoever sets the status writes it. */
} preparation;

static void *prepare_steps(void *argument) {
  preparation *work = argument;
  td_text text = {0};
  td_error err;
  td_status status = td_cuda_device_enter(work->run->context->memory.device, &err);
  while (status == TD_OK && !work->status) {
    size_t step = work->next_step++;
    if (step >= work->run->plan->step_count) break;
    status = prepare_step(work->run, step, &text, &err);
  }
  td_text_free(&text);
  int none = TD_OK;
  if (status != TD_OK && atomic_compare_exchange_strong(&work->status, &none, (int)status))
    *work->err = err;
  return NULL;
}

static size_t count_helpers(const td_plan *plan) {
  cpu_set_t cores;
  if (plan->step_count <= STEPS_PER_COMPILER || sched_getaffinity(0, sizeof cores, &cores) != 0)
    return 0;
  size_t most = (size_t)TD_MIN(CPU_COUNT(&cores), MOST_COMPILERS);
  return TD_MIN(plan->step_count / STEPS_PER_COMPILER, most - 1);
}

/* This thread loads the libraries while the others start to compile. */
static td_status prepare_all(td_cuda_run *run, td_error *err) {
  const td_plan *plan = run->plan;
  preparation work = {.run = run, .err = err};
  pthread_t helpers[MOST_COMPILERS];
  size_t started = 0, wanted = count_helpers(plan);
  while (started < wanted && pthread_create(&helpers[started], NULL, prepare_steps, &work) == 0)
    started++;
  td_cuda_libraries *libraries = &run->context->libraries;
  for (size_t step = 0; step < plan->step_count; step++)
    if (plan->steps[step].kind == TD_STEP_ROUTINE)
      run->uses_cudnn |= td_cuda_libraries_load(libraries, plan->steps[step].routine,
                                                run->context->thresholds) == &libraries->cudnn;
  prepare_steps(&work);
  while (started) pthread_join(helpers[--started], NULL);
  return (td_status)work.status;
}

td_status td_cuda_prepare(td_cuda_context *context, const td_plan *plan, td_cuda_run **out_run,
                          td_error *err) {
  survey found = take_survey(plan, context->thresholds);
  if (found.most_blocks > INT32_MAX)
    return td_refuse(err, TOO_LARGE, "a step needs %lld blocks of threads, and a GPU takes %d",
                     (long long)found.most_blocks, INT32_MAX);
  size_t size = sizeof(td_cuda_run) + plan->step_count * sizeof(td_cuda_step) +
                found.kernels * sizeof(td_cuda_kernel *);
  td_cuda_run *run = calloc(1, size);
  if (!run) return td_out_of_memory(err, size);
  *run = (td_cuda_run){plan, context, .device_ns = found.ns, .kernel_count = found.kernels,
                       .kernels = (td_cuda_kernel **)&run->steps[plan->step_count]};
  memcpy(run->extra_bytes, found.extra_bytes, sizeof run->extra_bytes);
  survey so_far = {0};
  for (size_t step = 0; step < plan->step_count; step++) {
    run->steps[step].kernels = run->kernels + so_far.kernels;
    survey_step(plan, step, context->thresholds, &so_far);
  }
  td_status status = prepare_all(run, err);
  if (status == TD_OK)
    *out_run = run;
  else
    td_cuda_discard(run);
  return status;
}

void td_cuda_discard(td_cuda_run *run) {
  td_cuda_replays_forget(&run->context->replays, run);
  for (size_t i = 0; i < run->kernel_count; i++)
    if (run->kernels[i]) td_kernel_cache_release(&run->context->kernels, run->kernels[i]);
  for (size_t step = 0; step < run->plan->step_count; step++) free(run->steps[step].ways);
  free(run);
}

static void bind_pass(const td_plan *plan, size_t step, void *const *slots,
                      const td_element *scalars, td_cuda_pass *pass) {
  const td_group *group = &plan->steps[step].group;
  td_params *params = &pass->params;
  for (int i = 0; i < pass->variant.load_count; i++)
    if (pass->source_slots[i] != TD_POSITIONS)
      pass->sources[i].data = (char *)slots[pass->source_slots[i]] + pass->source_offsets[i];
  for (int i = 0; i < group->store_count; i++) params->stores[i] = slots[group->stores[i].slot];
  if (pass->partial_bytes[0]) {
    params->partial_values = slots[pass->partial_slot];
    params->partial_positions = slots[pass->partial_slot + 1];
  }
  params->fault = slots[plan->slot_count + TD_CUDA_FAULT_SLOT];
  params->first_instr = (uint32_t)(step * TD_GROUP_MAX_INSTRS);
  for (int i = 0, count = 0; i < group->instr_count; i++) {
    int words = td_cuda_scalar_words(&group->instrs[i]);
    if (!words) continue;
    TD_ASSERT(count + words <= TD_CUDA_SCALARS);
    memcpy(&params->scalars[count], &scalars[group->instrs[i].index], words * sizeof(uint64_t));
    count += words;
  }
}

static void *address_of(const td_array *array, void *const *slots) {
  return (char *)slots[array->slot] + array->offset * (int64_t)td_dtype_size(array->type.dtype);
}

static td_status launch_routine(const td_cuda_run *run, size_t number, void *const *slots,
                                const td_element *scalars, td_cuda_queue *queue, td_error *err) {
  const td_plan *plan = run->plan;
  const td_routine *routine = plan->steps[number].routine;
  td_routine_io io = {.result = address_of(&routine->result, slots),
                      .scratch = slots[plan->slot_count],
                      .fault = slots[plan->slot_count + TD_CUDA_FAULT_SLOT],
                      .instr = (uint32_t)(number * TD_GROUP_MAX_INSTRS)};
  for (int i = 0; i < TD_ROUTINE_MAX_OPERANDS; i++)
    if (routine->operands[i].given) io.operands[i] = address_of(&routine->operands[i], slots);
  if (routine->scalar < plan->scalar_count)
    memcpy(io.scalar, &scalars[routine->scalar], sizeof io.scalar);

  const td_cuda_step *step = &run->steps[number];
  td_cuda_routine_kernels kernels = kernels_of(step);
  bool launched = false;
  if (step->ways)
    TD_TRY(td_cuda_launch_ways(&run->context->libraries, step->ways, routine, kernels.finish, &io,
                               queue, &launched, err));
  if (launched) return TD_OK;
  return td_cuda_launch_stages(routine, run->context->thresholds, &kernels, &io, queue, err);
}

td_status td_cuda_launch_step(const td_cuda_run *run, size_t step, void *const *slots,
                              const td_element *scalars, td_cuda_queue *queue, td_error *err) {
  if (run->plan->steps[step].kind == TD_STEP_ROUTINE)
    return launch_routine(run, step, slots, scalars, queue, err);
  td_cuda_passes passes = passes_of(run->plan, step, run->context->thresholds);
  td_cuda_kernel *const *kernel = run->steps[step].kernels;
  for (td_cuda_pass pass; td_cuda_next_pass(&passes, &pass); kernel++) {
    bind_pass(run->plan, step, slots, scalars, &pass);
    td_cuda_grid grid = {*kernel,
                         {&pass.params, pass.sources},
                         &pass.params.first_block,
                         pass.blocks,
                         TD_CUDA_BLOCK_NS};
    TD_TRY(td_cuda_launch_grid(queue, grid, err));
  }
  return TD_OK;
}

td_status td_cuda_report_fault(const td_plan *plan, const td_fault_record *fault, td_error *err) {
  if (fault->instr == TD_CUDA_NO_FAULT) return TD_OK;
  const td_step *step = &plan->steps[fault->instr / TD_GROUP_MAX_INSTRS];
  if (step->kind == TD_STEP_ROUTINE)
    return td_plan_index_fault(plan, step->routine, (int64_t)fault->index, err);
  return td_plan_fault(plan, &step->group.instrs[fault->instr % TD_GROUP_MAX_INSTRS], err);
}
