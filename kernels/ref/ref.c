#include "kernels/ref/ref.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/backend/bind.h"
#include "kernels/base/convert.h"
#include "kernels/ops/registry.h"
#include "kernels/ref/complex.h"
#include "kernels/ref/element.h"
#include "kernels/ref/routines.h"

typedef struct {
  td_backend base;
  td_host_pool *memory;
  td_range *ranges;
} ref_backend;

/* One group, stopped at one element. */
typedef struct {
  const td_plan *plan;
  const td_group *group;
  const td_launch *launch;
  const td_host_slots *slots;
  int64_t index[TD_MAX_RANK];
  td_element values[TD_GROUP_MAX_INSTRS];
} machine;

/* Steps through the axes in a mask, row-major. After the last element it is back at the first, and
 * returns false. */
static bool advance(machine *at, uint32_t axes) {
  for (int axis = at->group->shape.rank - 1; axis >= 0; axis--) {
    if (!(axes >> axis & 1)) continue;
    if (++at->index[axis] < at->group->shape.extents[axis]) return true;
    at->index[axis] = 0;
  }
  return false;
}

static void load(const machine *at, const td_view *view, td_element *out) {
  int64_t offset = view->offset;
  for (int axis = 0; axis < at->group->shape.rank; axis++)
    offset += at->index[axis] * view->strides[axis];
  size_t size = td_dtype_size(view->dtype);
  if (view->slot == TD_POSITIONS)
    *out = td_scalar_cast(td_scalar_int(offset), view->dtype);
  else
    memcpy(out, td_host_slot(at->slots, view->slot) + (size_t)offset * size, size);
}

static td_status evaluate(machine *at, int first, int end, td_error *err) {
  if (atomic_load_explicit(&at->launch->cancelled, memory_order_relaxed))
    return td_fail(err, TD_CANCELLED, "cancelled");
  for (int i = first; i < end; i++) {
    const td_instr *instr = &at->group->instrs[i];
    td_element *out = &at->values[i];
    const uint8_t *from = instr->args;
    td_element args[TD_MAX_ARITY] = {at->values[from[0]], at->values[from[1]], at->values[from[2]]};
    if (instr->code == TD_INSTR_LOAD)
      load(at, &at->group->loads[instr->index], out);
    else if (instr->code == TD_INSTR_SCALAR)
      *out = at->launch->scalars[instr->index];
    else if (instr->code == TD_INSTR_CAST)
      td_convert(instr->dtype, out, at->group->instrs[from[0]].dtype, &args[0]);
    else if (td_ref_apply(instr->op, instr->dtype, args, out))
      return td_plan_fault(at->plan, instr, err);
  }
  return TD_OK;
}

static bool beats(const td_op *op, td_scalar challenger, td_scalar best) {
  bool largest = op->combine->id == TD_OP_maximum;
  td_scalar high = largest ? challenger : best, low = largest ? best : challenger;
  if (best.kind == TD_KIND_FLOAT) return !isnan(best.f) && (isnan(challenger.f) || high.f > low.f);
  return best.kind == TD_KIND_UNSIGNED ? high.u > low.u : high.i > low.i;
}

/* Sets the value of the reduction for the current element of the result. */
static td_status reduce(machine *at, td_error *err) {
  const td_group *group = at->group;
  const td_instr *instr = &group->instrs[group->reduce_at];
  const td_op *op = instr->op;
  td_dtype dtype = group->instrs[instr->args[0]].dtype;
  bool multiplies = op->combine->id == TD_OP_mul;
  bool in_long_double = td_is_float(dtype) && (multiplies || op->combine->id == TD_OP_add);

  long double total = multiplies ? 1.0L : -0.0L;
  td_ref_complex pair = 0;
  td_element best = {{0}};
  int64_t best_index = 0, index = 0;
  do {
    TD_TRY(evaluate(at, 0, group->reduce_at, err));
    td_element x = at->values[instr->args[0]];
    if (in_long_double) {
      total = multiplies ? total * td_ref_read(dtype, x) : total + td_ref_read(dtype, x);
    } else if (td_is_complex(dtype)) {
      td_ref_complex z = td_ref_read_complex(dtype, &x);
      pair = !index ? z : multiplies ? pair * z : pair + z;
    } else if (index > 0 && !op->picks_index) {
      td_ref_apply(op->combine, dtype, (td_element[TD_MAX_ARITY]){best, x}, &best);
    } else if (index == 0 || beats(op, td_scalar_read(dtype, &x), td_scalar_read(dtype, &best))) {
      best = x;
      best_index = index;
    }
    index++;
  } while (advance(at, group->reduced_axes));

  if (in_long_double) best = td_ref_round(dtype, total);
  if (td_is_complex(dtype)) best = td_ref_round_complex(dtype, pair);
  if (op->picks_index) best = td_scalar_cast(td_scalar_int(best_index), TD_I64);
  at->values[group->reduce_at] = best;
  return TD_OK;
}

static td_status run_group(machine *at, td_error *err) {
  const td_group *group = at->group;
  size_t position = 0;
  do {
    if (group->reduce_at >= 0) TD_TRY(reduce(at, err));
    TD_TRY(evaluate(at, group->reduce_at + 1, group->instr_count, err));
    for (int i = 0; i < group->store_count; i++) {
      const td_store *store = &group->stores[i];
      size_t size = td_dtype_size(group->instrs[store->value].dtype);
      memcpy(td_host_slot(at->slots, store->slot) + position * size, &at->values[store->value],
             size);
    }
    position++;
  } while (advance(at, ~group->reduced_axes));
  return TD_OK;
}

static td_status submit(td_backend *backend, td_run *run, td_launch *launch, td_error *err) {
  const td_plan *plan = (const td_plan *)run;
  td_host_slots slots;
  TD_TRY(td_host_slots_bind(plan, launch, ((ref_backend *)backend)->memory, &slots, err));
  td_status status = TD_OK;
  td_error failure;
  for (size_t i = 0; i < plan->step_count && status == TD_OK; i++) {
    const td_step *step = &plan->steps[i];
    if (step->kind == TD_STEP_ROUTINE)
      status = td_ref_routine(&(td_ref_work){plan, step->routine, launch, &slots,
                                             ((ref_backend *)backend)->ranges, .err = &failure});
    else
      status = run_group(&(machine){plan, &step->group, launch, .slots = &slots}, &failure);
  }
  td_host_slots_release(&slots);
  launch->done(launch, status, &failure);
  return TD_OK;
}

static td_status alloc(td_backend *backend, td_memory memory, size_t bytes, td_buffer **out_buffer,
                       td_error *err) {
  (void)memory;
  return td_host_pool_alloc(((ref_backend *)backend)->memory, bytes, out_buffer, err);
}

/* The elements of the result, times the most terms that one has. */
static double routine_work(const td_routine *routine) {
  const td_shape *x = &routine->operands[0].type.shape, *w = &routine->operands[1].type.shape;
  double terms = 1;
  if (routine->kind == TD_ROUTINE_MATMUL) terms = (double)x->extents[x->rank - 1];
  if (routine->kind == TD_ROUTINE_CONV) terms = (double)td_shape_count(w) / (double)w->extents[0];
  if (routine->kind == TD_ROUTINE_ATTENTION) terms = (double)(w->extents[2] * w->extents[3]);
  if (routine->kind == TD_ROUTINE_MAX_POOL || routine->kind == TD_ROUTINE_AVG_POOL)
    for (int i = 0; i < TD_SPATIAL_AXES; i++)
      terms *= (double)TD_MIN(routine->product.window.extents[i], x->extents[1 + i]);
  return terms * (double)td_shape_count(&routine->result.type.shape);
}

static td_cost estimate(td_backend *backend, const td_plan *plan) {
  (void)backend;
  enum { NS_PER_INSTR = 10 };
  double ns = 0;
  for (size_t i = 0; i < plan->step_count; i++) {
    const td_step *step = &plan->steps[i];
    ns +=
        NS_PER_INSTR * (step->kind == TD_STEP_ROUTINE
                            ? routine_work(step->routine)
                            : (double)td_shape_count(&step->group.shape) * step->group.instr_count);
  }
  return (td_cost){(int64_t)fmin(ns, 1e18), .workspace_bytes = td_host_slots_bytes(plan)};
}

/* There is nothing to make ready, so a run is the plan itself. */
static td_status prepare(td_backend *backend, const td_plan *plan, td_run **out_run,
                         td_error *err) {
  (void)backend, (void)err;
  *out_run = (td_run *)plan;
  return TD_OK;
}

static void discard(td_backend *backend, td_run *run) { (void)backend, (void)run; }
static void trim(td_backend *backend) { td_host_pool_trim(((ref_backend *)backend)->memory, 0); }
static void destroy(td_backend *backend) { free(backend); }

void td_ref_keep_ranges(td_backend *ref, td_range *ranges) {
  ((ref_backend *)ref)->ranges = ranges;
}

td_status td_ref_open(td_host_pool *memory, td_backend **out_backend, td_error *err) {
  static const td_backend_vtable vtable = {alloc,  estimate, prepare, discard,
                                           submit, trim,     destroy, NULL};
  ref_backend *ref = malloc(sizeof *ref);
  if (!ref) return td_out_of_memory(err, sizeof *ref);
  *ref = (ref_backend){
      {&vtable, "ref", "one element at a time", .concurrency = 1, .runs_on_caller = true},
      .memory = memory};
  *out_backend = &ref->base;
  return TD_OK;
}
