#include "kernels/cpu/resources.h"

#include <limits.h>
#include <math.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#include "kernels/cpu/cpu.h"

/* The file's first or second number. No file, "max" and -1 all mean no limit. */
static double read_number(const char *folder, const char *name, int which) {
  char path[PATH_MAX + 64], line[128] = "";
  snprintf(path, sizeof path, "%s/%s", folder, name);
  FILE *file = fopen(path, "re");
  if (!file) return INFINITY;
  char *text = fgets(line, sizeof line, file);
  fclose(file);
  if (text && which) text = strchr(text, ' ');
  double number = text ? strtod(text, NULL) : 0;
  return number > 0 ? number : INFINITY;
}

static void tighten(const char *folder, td_cgroup_limits *limits) {
  /* With no limit the quotient is infinite or NaN, and fmin() passes over both. */
  double v2 = read_number(folder, "cpu.max", 0) / read_number(folder, "cpu.max", 1);
  double v1 =
      read_number(folder, "cpu.cfs_quota_us", 0) / read_number(folder, "cpu.cfs_period_us", 0);
  limits->processors = fmin(limits->processors, fmin(v1, v2));
  limits->memory_bytes = fmin(limits->memory_bytes, read_number(folder, "memory.max", 0));
  limits->memory_bytes =
      fmin(limits->memory_bytes, read_number(folder, "memory.limit_in_bytes", 0));
}

td_cgroup_limits td_cgroup_read(const char *membership, const char *mount) {
  td_cgroup_limits limits = {INFINITY, INFINITY};
  FILE *file = fopen(membership, "re");
  if (!file) return limits;
  /* A line is ID:CONTROLLERS:PATH. In v1 the controllers name a folder, and in v2 there are none.
   */
  for (char line[PATH_MAX / 2]; fgets(line, sizeof line, file);) {
    line[strcspn(line, "\n")] = '\0';
    char *controllers = strchr(line, ':'), *group = controllers ? strchr(++controllers, ':') : NULL;
    if (!group) continue;
    *group++ = '\0';
    for (char *end = group + strlen(group); end; end = strrchr(group, '/')) {
      *end = '\0';
      char folder[PATH_MAX + 8];
      snprintf(folder, sizeof folder, "%.1024s/%s%s", mount, controllers, group);
      tighten(folder, &limits);
    }
  }
  fclose(file);
  return limits;
}

static td_cgroup_limits own_limits(void) {
  return td_cgroup_read("/proc/self/cgroup", "/sys/fs/cgroup");
}

int td_cpu_count(void) {
  cpu_set_t allowed;
  long count = sched_getaffinity(0, sizeof allowed, &allowed) == 0 ? CPU_COUNT(&allowed)
                                                                   : sysconf(_SC_NPROCESSORS_ONLN);
  double usable = fmin((double)count, ceil(own_limits().processors));
  return (int)fmax(1, fmin(usable, TD_CPU_MAX_THREADS));
}

/* Half is left for stacks and malloc's arenas, which take far more of it than they fill. */
static double share_of_limit(int resource) {
  struct rlimit limit;
  if (getrlimit(resource, &limit) || limit.rlim_cur == RLIM_INFINITY) return INFINITY;
  return (double)limit.rlim_cur / 2;
}

size_t td_host_memory_bytes(void) {
  double installed = (double)sysconf(_SC_PHYS_PAGES) * (double)sysconf(_SC_PAGESIZE);
  double mappable = fmin(share_of_limit(RLIMIT_AS), share_of_limit(RLIMIT_DATA));
  return (size_t)fmin(fmin(installed, mappable), own_limits().memory_bytes);
}
