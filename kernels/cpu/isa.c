#include <string.h>

#include "kernels/base/text.h"
#include "kernels/cpu/cpu.h"
#include "kernels/cpu/loops.h"

/* creation replaces loops of expression, and so comes after it. */
/* clang-format off */
#define EACH_PART(X, isa)                                                         \
  X(activation, isa) X(cast, isa) X(compare, isa) X(complex, isa) X(copy, isa)    \
  X(expression, isa) X(creation, isa) X(filter, isa) X(indexed, isa) X(keys, isa) \
  X(math, isa) X(narrow, isa) X(pick, isa) X(product, isa) X(quicksort, isa)      \
  X(reduce, isa) X(row, isa) X(scan, isa) X(winograd, isa) X(with_scalar, isa)
/* clang-format on */
#define DECLARE_FILL(part, isa) void TD_FILL_NAME(part, isa)(td_loops *);
#define CALL_FILL(part, isa) TD_FILL_NAME(part, isa)(loops);
#define DEFINE_ISA(isa)        \
  EACH_PART(DECLARE_FILL, isa) \
  static void fill_##isa(td_loops *loops) { EACH_PART(CALL_FILL, isa) }

DEFINE_ISA(baseline)
static bool always(void) { return true; }

#ifdef TD_X86_LEVELS
#include <cpuid.h>

DEFINE_ISA(avx2)
DEFINE_ISA(avx512)

static bool has_avx2(void) {
  unsigned eax, ebx, ecx, edx;
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C);
}

static bool has_avx512(void) {
  return has_avx2() && __builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
         __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl");
}
#define LEVEL_NAMES "baseline, avx2 and avx512"
#else
#define LEVEL_NAMES "baseline alone"
#endif

static const struct {
  const char *name;
  bool (*supported)(void);
  void (*fill)(td_loops *);
} levels[] = {
    {"baseline", always, fill_baseline},
#ifdef TD_X86_LEVELS
    {"avx2", has_avx2, fill_avx2},
    {"avx512", has_avx512, fill_avx512},
#endif
};

static td_status find_level(const char *max_isa, int *out_level, td_error *err) {
  int level = TD_COUNTOF(levels) - 1;
  while (max_isa && level >= 0 && strcmp(levels[level].name, max_isa) != 0) level--;
  *out_level = level;
  if (level >= 0) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "unknown instruction set %s; this build has %s",
                 td_quote(max_isa).text, LEVEL_NAMES);
}

td_status td_cpu_check_isa(const char *name, td_error *err) {
  int level;
  return find_level(name, &level, err);
}

td_status td_loops_select(const char *max_isa, td_loops *out_loops, td_error *err) {
  int highest, level = TD_COUNTOF(levels) - 1;
  TD_TRY(find_level(max_isa, &highest, err));
  while (level > 0 && (level > highest || !levels[level].supported())) level--;
  memset(out_loops, 0, sizeof *out_loops);
  out_loops->isa = levels[level].name;
  levels[level].fill(out_loops);
  td_fill_complex_functions(out_loops);
  return TD_OK;
}
