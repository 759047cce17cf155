#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "kernels/backend/gpu_module.h"
#include "kernels/base/clock.h"
#include "kernels/cpu/cpu.h"
#include "kernels/ref/ref.h"
#include "tests/conform/conform.h"
#include "tests/harness/one_op.h"

enum { EXIT_USAGE = 2, EXIT_SKIPPED = 77 };

/* A run with a time limit takes the families in turns, so that what it reaches is spread evenly. */
enum { ROUNDS = 7 };

enum { MAX_LEVELS = 4 };

static const char usage[] =
    "usage: conform --backend cpu|cuda:N [--isa LEVEL]... [--shard I/N] [--only TEXT]...\n"
    "               [--sample N] [--seconds N]\n"
    "  --isa     checks each of these levels that the processor has\n"
    "  --shard   runs part I of N, counted from 0\n"
    "  --only    runs the cases whose name, such as add/f32/tail, contains one of these texts;\n"
    "            routine/ gives those of matmul, take, sort and the like\n"
    "  --sample  runs N of the chosen cases, the same ones each time\n"
    "  --seconds starts no case after that long, and fails if any is left\n"
    "Exits with 77 if the device or every level is missing.\n";

typedef struct {
  const char *device, *levels[MAX_LEVELS], *only[32];
  size_t level_count, only_count;
  long shard, shard_count;
  long wanted, left; /* Cases still to run, and still to pass by. */
  uint64_t random;
  td_backend *backends[MAX_LEVELS + 1], *ref;
  int64_t deadline_ns; /* Or 0. */
  long round, passed, failed, unreached;
} suite;

static bool chosen(const suite *run, const conform_case *test) {
  bool named = run->only_count == 0;
  for (size_t i = 0; i < run->only_count; i++) named |= strstr(test->name, run->only[i]) != NULL;
  return named && test->family % run->shard_count == run->shard;
}

static void count_case(const conform_case *test, void *context) {
  ((suite *)context)->left += chosen(context, test);
}

static void run_case(const conform_case *test, void *context) {
  suite *run = context;
  if (!chosen(run, test)) return;
  if (run->deadline_ns && test->family / run->shard_count % ROUNDS != run->round) return;
  if (td_test_uniform(&run->random) * (double)run->left-- >= (double)run->wanted) return;
  run->wanted--;
  if (run->deadline_ns && td_now_ns() > run->deadline_ns) {
    run->unreached++;
    return;
  }
  td_error err;
  const td_backend *wrong = conform_check(test, run->backends, run->ref, &err);
  if (!wrong)
    run->passed++;
  else if (run->failed++ < 100)
    printf("FAILED %s on %s: %s\n", test->name, wrong->description, err.text);
}

static bool parse_options(int argc, char **argv, suite *run) {
  static const struct option options[] = {{"backend", 1, NULL, 'b'},
                                          {"isa", 1, NULL, 'i'},
                                          {"shard", 1, NULL, 's'},
                                          {"only", 1, NULL, 'o'},
                                          {"sample", 1, NULL, 'n'},
                                          {"seconds", 1, NULL, 't'},
                                          {0}};
  for (int option; (option = getopt_long(argc, argv, "", options, NULL)) != -1;) {
    char *end;
    switch (option) {
      case 'b': run->device = optarg; break;
      case 'i':
        if (run->level_count == MAX_LEVELS) return false;
        run->levels[run->level_count++] = optarg;
        break;
      case 'n': run->wanted = strtol(optarg, NULL, 10); break;
      case 't': run->deadline_ns = td_now_ns() + strtol(optarg, NULL, 10) * 1000000000; break;
      case 'o':
        if (run->only_count == TD_COUNTOF(run->only)) return false;
        run->only[run->only_count++] = optarg;
        break;
      case 's':
        run->shard = strtol(optarg, &end, 10);
        run->shard_count = *end == '/' ? strtol(end + 1, NULL, 10) : 0;
        break;
      default: return false;
    }
  }
  return optind == argc && run->shard >= 0 && run->shard < run->shard_count && run->device &&
         (!strcmp(run->device, "cpu") || !strncmp(run->device, "cuda:", 5));
}

static td_status open_levels(suite *run, td_host_pool *memory, td_error *err) {
  if (run->level_count == 0)
    return td_cpu_open(&(td_cpu_options){.threads = 3}, memory, run->backends, err);
  size_t count = 0;
  for (size_t i = 0; i < run->level_count; i++) {
    const char *level = run->levels[i];
    td_backend *cpu;
    TD_TRY(td_cpu_open(&(td_cpu_options){3, level}, memory, &cpu, err));
    if (!strncmp(cpu->description, level, strlen(level))) {
      run->backends[count++] = cpu;
    } else {
      printf("SKIPPED: this processor has no %s\n", level);
      cpu->vtable->destroy(cpu);
    }
  }
  return count ? TD_OK : td_refuse(err, NO_DEVICE, "there is no level to check");
}

/* TD_FAILED_PRECONDITION means that there is no such device here. */
static td_status open_backends(suite *run, td_host_pool *memory, td_error *err) {
  if (!strcmp(run->device, "cpu")) return open_levels(run, memory, err);
  const td_gpu_module *module;
  int count, index = (int)strtol(run->device + 5, NULL, 10);
  if (td_gpu_module_load(&module, err) != TD_OK || module->count(&count, err) != TD_OK)
    return TD_FAILED_PRECONDITION;
  if (index >= count) return td_refuse(err, NO_DEVICE, "there is no %s", run->device);
  td_gpu_options options = {.cache_dir = getenv("TENSORD_TEST_KERNEL_CACHE")};
  return module->open(index, &options, run->backends, err) == TD_OK ? TD_OK : TD_INTERNAL;
}

int main(int argc, char **argv) {
  suite run = {.shard_count = 1, .wanted = INT32_MAX};
  if (!parse_options(argc, argv, &run)) {
    fputs(usage, stderr);
    return EXIT_USAGE;
  }
  td_host_pool *memory = NULL;
  td_error err;
  td_status status = td_host_pool_create(64 * TD_MIB, &memory, &err);
  if (status == TD_OK) status = td_ref_open(memory, &run.ref, &err);
  if (status == TD_OK) status = open_backends(&run, memory, &err);
  if (status == TD_OK) {
    for (td_backend **each = run.backends; *each; each++)
      printf("%s (%s)\n", (*each)->name, (*each)->description);
    conform_each_case(count_case, &run);
    for (; run.round < (run.deadline_ns ? ROUNDS : 1); run.round++)
      conform_each_case(run_case, &run);
    printf("conform: %ld passed, %ld failed", run.passed, run.failed);
    if (run.unreached) printf(", %ld not reached", run.unreached);
    putchar('\n');
  } else {
    printf("%s: %s\n", status == TD_FAILED_PRECONDITION ? "SKIPPED" : "FAILED", err.text);
  }
  for (td_backend **each = run.backends; *each; each++) (*each)->vtable->destroy(*each);
  if (run.ref) run.ref->vtable->destroy(run.ref);
  td_host_pool_destroy(memory);
  if (status == TD_FAILED_PRECONDITION) return EXIT_SKIPPED;
  return run.passed > 0 && run.failed + run.unreached == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
