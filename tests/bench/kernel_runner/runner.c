/* Lets kernels.py run a program on the CPU backend in its own process, on NumPy's memory.
 *
 * program.py builds one program at a time: all its inputs, and then its nodes, each after its
 * attributes. The last node is the output. Strings and arrays must outlive the program. */
#include <stdlib.h>
#include <string.h>

#include "kernels/backend/hop.h"
#include "kernels/cpu/cpu.h"

#define EXPORT __attribute__((visibility("default")))

enum { MOST = 32, SCRATCH_BYTES = 32768 };

static td_backend *cpu;
static td_error err;
static bool always_on_caller;

static struct {
  td_program program;
  td_program_input inputs[MOST];
  td_buffer borrowed[MOST + 1], *buffers[MOST + 1];
  td_node nodes[MOST];
  td_attr attrs[MOST];
  td_scalar lists[MOST][TD_MAX_RANK];
  size_t attr_count, attrs_taken;
  td_value_id output;
  td_arena arena;
  td_plan plan;
  td_run *run;
  bool on_caller;
} built;

EXPORT const char *bench_error(void) { return err.text; }

/* Returns the backend's description, or NULL. */
EXPORT const char *bench_open(int threads, int never_hop) {
  always_on_caller = never_hop;
  td_host_pool *memory;
  if (td_host_pool_create(TD_GIB, &memory, &err) != TD_OK ||
      td_cpu_open(&(td_cpu_options){.threads = threads}, memory, &cpu, &err) != TD_OK)
    return NULL;
  return cpu->description;
}

EXPORT int bench_begin(void) {
  if (built.run) cpu->vtable->discard(cpu, built.run);
  td_arena_free(&built.arena);
  memset(&built, 0, sizeof built);
  td_arena_init(&built.arena, NULL, 0, TD_MIB);
  built.program = (td_program){built.inputs, 0, built.nodes, 0, &built.output, .output_count = 1};
  return TD_OK;
}

static td_scalar scalar_of(double number) {
  int64_t whole = (int64_t)number;
  return (double)whole == number ? td_scalar_int(whole) : td_scalar_float(number);
}

static void lend(size_t slot, void *data) {
  built.borrowed[slot] = (td_buffer){.data = data, .bytes = SIZE_MAX};
  built.buffers[slot] = &built.borrowed[slot];
}

/* With no dtype, the input is the weak scalar number. strides is NULL for row-major order. */
EXPORT int bench_input(const char *dtype_name, double number, void *data, size_t rank,
                       const int64_t *extents, const int64_t *strides) {
  TD_ASSERT(built.program.input_count < MOST);
  td_program_input *input = &built.inputs[built.program.input_count];
  lend(built.program.input_count++, data);
  if (!dtype_name) {
    input->operand = (td_operand){.weak = true, .scalar = scalar_of(number)};
    return TD_OK;
  }
  td_dtype dtype;
  TD_TRY(td_dtype_parse(dtype_name, &dtype, &err));
  input->strides = strides;
  return td_type_make(dtype, extents, rank, &input->operand.type, &err);
}

/* The value is text, or else the list if there is one, or else number. */
EXPORT int bench_attr(const char *name, const char *text, double number, const int64_t *list,
                      size_t count) {
  TD_ASSERT(built.attr_count < MOST && count <= TD_MAX_RANK);
  td_scalar *items = built.lists[built.attr_count];
  for (size_t i = 0; i < count; i++) items[i] = td_scalar_int(list[i]);
  built.attrs[built.attr_count++] = (td_attr){name,
                                              text   ? TD_VALUE_STRING
                                              : list ? TD_VALUE_LIST
                                                     : TD_VALUE_SCALAR,
                                              scalar_of(number),
                                              text,
                                              items,
                                              count};
  return TD_OK;
}

EXPORT int bench_node(const char *op, const td_value_id *inputs, size_t count) {
  TD_ASSERT(built.program.node_count < MOST);
  built.output = (td_value_id)(built.program.input_count + built.program.node_count);
  built.nodes[built.program.node_count++] = (td_node){
      op, inputs, count, built.attrs + built.attrs_taken, built.attr_count - built.attrs_taken};
  built.attrs_taken = built.attr_count;
  return TD_OK;
}

/* Plans the program, and gives its result's dtype, its extents and then -1, and its room. */
EXPORT int bench_plan(const char **out_dtype, int64_t *out_extents, size_t *out_bytes) {
  td_graph graph;
  TD_TRY(td_program_validate(&built.program, &built.arena, &graph, &err));
  TD_TRY(td_plan_build(&graph, &built.arena, &built.plan, NULL, &err));
  built.on_caller =
      always_on_caller || cpu->vtable->estimate(cpu, &built.plan).ns <= TD_THREAD_HOP_NS;
  const td_type *type = &graph.values[built.output].type;
  *out_dtype = td_dtype_name(type->dtype);
  memcpy(out_extents, type->shape.extents, sizeof type->shape.extents);
  out_extents[type->shape.rank] = -1;
  *out_bytes = td_value_bytes(&graph, built.output);
  return cpu->vtable->prepare(cpu, &built.plan, &built.run, &err);
}

EXPORT int bench_output(void *data) {
  lend(built.program.input_count, data);
  return TD_OK;
}

typedef struct {
  td_launch launch;
  td_status status;
} inline_launch;

static void note_status(td_launch *launch, td_status status, const td_error *error) {
  TD_CONTAINER_OF(launch, inline_launch, launch)->status = status;
  if (status != TD_OK) err = *error;
}

static td_status launch(const td_element *scalars) {
  if (!built.on_caller)
    return td_backend_launch_and_wait(cpu, built.run, built.buffers, scalars, &err);
  inline_launch here = {
      {.buffers = built.buffers, .scalars = scalars, .on_caller = true, .done = note_status},
      TD_OK};
  TD_TRY(cpu->vtable->submit(cpu, built.run, &here.launch, &err));
  return here.status;
}

/* As in the daemon, the plan is kept but each run is validated, and only short work stays on the
 * calling thread. */
EXPORT int bench_run(void) {
  _Alignas(max_align_t) char scratch[SCRATCH_BYTES];
  td_arena arena;
  td_arena_init(&arena, scratch, sizeof scratch, TD_MIB);
  td_graph graph;
  const td_element *scalars;
  td_status status = td_program_validate(&built.program, &arena, &graph, &err);
  if (status == TD_OK) status = td_plan_scalars(&built.plan, &graph, &arena, &scalars, &err);
  if (status == TD_OK) status = launch(scalars);
  td_arena_free(&arena);
  return status;
}
