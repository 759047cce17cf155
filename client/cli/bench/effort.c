#include "client/cli/bench/effort.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>

#include "kernels/base/clock.h"

static bool read_thread(long id, struct td_thread_times *out) {
  char path[64], text[96], *rest;
  snprintf(path, sizeof path, "/proc/self/task/%ld/schedstat", id);
  FILE *file = fopen(path, "re");
  if (!file) return false;
  bool read = fgets(text, sizeof text, file) != NULL;
  fclose(file);
  if (!read) return false;
  out->id = id;
  out->running_ns = strtoll(text, &rest, 10);
  out->waiting_ns = strtoll(rest, NULL, 10);
  return true;
}

void td_effort_begin(td_effort_mark *out_mark) {
  out_mark->thread_count = 0;
  DIR *tasks = opendir("/proc/self/task");
  for (struct dirent *task;
       tasks && out_mark->thread_count < TD_MAX_WATCHED_THREADS && (task = readdir(tasks));)
    out_mark->thread_count +=
        read_thread(strtol(task->d_name, NULL, 10), &out_mark->threads[out_mark->thread_count]);
  if (tasks) closedir(tasks);
  struct timespec used;
  clock_gettime(CLOCK_PROCESS_CPUTIME_ID, &used);
  out_mark->process_ns = (int64_t)used.tv_sec * 1000000000 + used.tv_nsec;
  out_mark->time_ns = td_now_ns();
}

td_effort td_effort_since(const td_effort_mark *mark) {
  td_effort_mark now;
  td_effort_begin(&now);
  double elapsed = (double)(now.time_ns - mark->time_ns + 1);
  td_effort effort = {.cores = (double)(now.process_ns - mark->process_ns) / elapsed};
  for (size_t i = 0; i < now.thread_count; i++) {
    struct td_thread_times used = now.threads[i];
    for (size_t j = 0; j < mark->thread_count; j++) {
      if (mark->threads[j].id != used.id) continue;
      used.running_ns -= mark->threads[j].running_ns;
      used.waiting_ns -= mark->threads[j].waiting_ns;
    }
    if ((double)used.running_ns / elapsed <= effort.running) continue;
    effort.running = (double)used.running_ns / elapsed;
    effort.waiting = (double)used.waiting_ns / elapsed;
  }
  return effort;
}
