#include "server/engine/open.h"

#include <stdio.h>
#include <string.h>

#include "server/engine/self_check.h"
#include "server/observe/log.h"

_Static_assert(TD_MAX_GPUS == 32, "named_gpus has one bit for each GPU");

typedef struct {
  char text[16];
} gpu_name;

static gpu_name name_of(int index) {
  gpu_name name;
  snprintf(name.text, sizeof name.text, "cuda:%d", index % TD_MAX_GPUS);
  return name;
}

td_status td_device_choice_add(td_device_choice *choice, const char *name, td_error *err) {
  td_device_choice added = {.cpu = !strcmp(name, "cpu") || !strcmp(name, "auto"),
                            .usable_gpus = !strcmp(name, "cuda") || !strcmp(name, "auto"),
                            .needs_gpu = !strcmp(name, "cuda")};
  for (int i = 0; i < TD_MAX_GPUS; i++)
    if (!strcmp(name, name_of(i).text)) added.named_gpus = UINT32_C(1) << i;
  if (!added.cpu && !added.usable_gpus && !added.named_gpus)
    return td_fail(err, TD_INVALID_ARGUMENT, "%s is not auto, cpu, cuda, or cuda:0 to cuda:%d",
                   td_quote(name).text, TD_MAX_GPUS - 1);
  choice->cpu |= added.cpu;
  choice->usable_gpus |= added.usable_gpus;
  choice->needs_gpu |= added.needs_gpu;
  choice->named_gpus |= added.named_gpus;
  return TD_OK;
}

/* err holds the cause. That stops the start only if the operator insisted on the device. */
static td_status give_up_on(td_engine *engine, const char *name, bool insisted, td_error *err) {
  if (insisted) {
    td_error_prefix(err, "%s is unusable", name);
    return TD_FAILED_PRECONDITION;
  }
  td_log(strcmp(name, "cuda") ? TD_LOG_WARNING : TD_LOG_INFO, "%s is unusable: %s", name,
         err->text);
  td_engine_add_unusable(engine, name, err->text);
  return TD_OK;
}

static td_status add(td_engine *engine, td_backend *backend, td_error *err) {
  td_log(TD_LOG_INFO, "%s: %s", backend->name, backend->description);
  return td_engine_add_device(engine, backend, err);
}

static td_status find_gpus(const td_gpu_module **out_module, int *out_count, td_error *err) {
  TD_TRY(td_gpu_module_load(out_module, err));
  TD_TRY((*out_module)->count(out_count, err));
  return *out_count > 0 ? TD_OK : td_refuse(err, NO_DEVICE, "CUDA finds no GPU");
}

td_status td_device_choice_check(const td_device_choice *choice, td_error *err) {
  if (!choice->needs_gpu && !choice->named_gpus) return TD_OK;
  const td_gpu_module *module;
  int count, last = choice->named_gpus ? 31 - __builtin_clz(choice->named_gpus) : 0;
  td_status status = find_gpus(&module, &count, err);
  if (status == TD_OK && last >= count)
    status = td_refuse(err, NO_DEVICE, "the last GPU is cuda:%d", count - 1);
  if (status != TD_OK)
    td_error_prefix(err, "%s is unusable", choice->named_gpus ? name_of(last).text : "cuda");
  return status;
}

static td_status open_gpus(td_engine *engine, const td_device_choice *choice,
                           const td_gpu_options *options, td_backend *cpu, td_error *err) {
  const td_gpu_module *module;
  int count, opened = 0;
  bool strict = !choice->forgiving, needs_gpu = strict && choice->needs_gpu;
  if (find_gpus(&module, &count, err) != TD_OK) {
    if (!choice->named_gpus) return give_up_on(engine, "cuda", needs_gpu, err);
    return give_up_on(engine, name_of(__builtin_ctz(choice->named_gpus)).text, strict, err);
  }
  for (int i = 0; i < TD_MAX_GPUS; i++) {
    bool named = choice->named_gpus >> i & 1;
    if (!named && !(choice->usable_gpus && i < count)) continue;
    td_backend *gpu = NULL;
    td_status status = i < count ? module->open(i, options, &gpu, err)
                                 : td_refuse(err, NO_DEVICE, "the last GPU is cuda:%d", count - 1);
    if (status == TD_OK) {
      status = td_self_check(gpu, cpu, td_engine_host_pool(engine), err);
      /* A restart has the plugins that passed at the first start. */
      bool checks_plugins = status == TD_OK && strict && !opened;
      if (checks_plugins) status = td_check_plugins_compile(gpu, err);
      if (status != TD_OK) gpu->vtable->destroy(gpu);
      if (checks_plugins && status == TD_INVALID_ARGUMENT) return status;
    }
    opened += status == TD_OK;
    TD_TRY(status == TD_OK ? add(engine, gpu, err)
                           : give_up_on(engine, name_of(i).text, strict && named, err));
  }
  return opened || !needs_gpu ? TD_OK : give_up_on(engine, "cuda", true, err);
}

td_status td_engine_open_devices(td_engine *engine, const td_device_choice *choice,
                                 const td_cpu_options *cpu_options,
                                 const td_gpu_options *gpu_options, td_error *err) {
  /* The CPU judges the GPUs, so it is opened even when it will not be served. */
  td_backend *cpu;
  TD_TRY(td_cpu_open(cpu_options, td_engine_host_pool(engine), &cpu, err));
  if (choice->cpu) TD_TRY(add(engine, cpu, err));
  td_status status = TD_OK;
  if (choice->usable_gpus || choice->named_gpus)
    status = open_gpus(engine, choice, gpu_options, cpu, err);
  if (!choice->cpu) cpu->vtable->destroy(cpu);
  return status;
}
