/* Reads the limits of a process's control groups. Private to kernels/cpu. */
#ifndef TD_CPU_RESOURCES_H
#define TD_CPU_RESOURCES_H

/* Each is INFINITY where there is none. */
typedef struct {
  double processors, memory_bytes;
} td_cgroup_limits;

/* membership is a file like /proc/self/cgroup, and mount a folder like /sys/fs/cgroup. Gives the
 * tightest limits of the groups and their ancestors, in cgroup v1 and v2. */
td_cgroup_limits td_cgroup_read(const char *membership, const char *mount);

#endif
