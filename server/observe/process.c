/* What the kernel knows of this process. A figure that cannot be read is left out. */
#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <time.h>

#include "server/observe/exposition.h"

static void expose_status(td_text *out) {
  static const struct {
    const char *key, *name, *help;
    double unit;
  } rows[] = {{"VmRSS:", "process_resident_memory_bytes", "Memory that is resident.", 1024},
              {"VmSize:", "process_virtual_memory_bytes", "Address space that is mapped.", 1024},
              {"Threads:", "process_threads", "Threads.", 1}};
  FILE *status = fopen("/proc/self/status", "re");
  if (!status) return;
  char line[256];
  while (fgets(line, sizeof line, status))
    for (size_t i = 0; i < TD_COUNTOF(rows); i++) {
      size_t length = strlen(rows[i].key);
      if (!strncmp(line, rows[i].key, length))
        td_expose_one(out, rows[i].name, rows[i].help, strtod(line + length, NULL) * rows[i].unit);
    }
  fclose(status);
}

static void expose_descriptors(td_text *out) {
  struct rlimit limit;
  if (!getrlimit(RLIMIT_NOFILE, &limit))
    td_expose_one(out, "process_max_fds", "The limit on open descriptors.", (double)limit.rlim_cur);
  DIR *folder = opendir("/proc/self/fd");
  if (!folder) return;
  int count = -1; /* One is the folder's. */
  for (const struct dirent *entry; (entry = readdir(folder));) count += entry->d_name[0] != '.';
  closedir(folder);
  td_expose_one(out, "process_open_fds", "Open descriptors.", count);
}

void td_expose_process(td_text *out) {
  struct timespec used;
  if (!clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used))
    td_expose_one(out, "process_cpu_seconds_total", "User and system time.",
                  (double)used.tv_sec + (double)used.tv_nsec / 1e9);
  expose_status(out);
  expose_descriptors(out);
}
