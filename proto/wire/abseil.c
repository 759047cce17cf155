#include "proto/wire/abseil.h"

#include <dlfcn.h>
#include <stdio.h>

/* Calls absl::SetMutexDeadlockDetectionMode(kIgnore), whose namespace has the package's number. */
void td_abseil_skip_deadlock_search(void) {
  for (int number = 1; number <= 9; number++) {
    char symbol[80];
    snprintf(symbol, sizeof symbol,
             "_ZN4absl7debian%d29SetMutexDeadlockDetectionModeENS0_15OnDeadlockCycleE", number);
    void (*set_mode)(int) = (void (*)(int))dlsym(RTLD_DEFAULT, symbol);
    if (set_mode) set_mode(0);
  }
}
