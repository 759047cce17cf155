/* How a lower layer tells the daemon that something happened, without knowing who listens. */
#ifndef TD_OBSERVE_HOOK_H
#define TD_OBSERVE_HOOK_H

/* call may be NULL. It runs on any thread, and must not block. */
typedef struct {
  void (*call)(void *context);
  void *context;
} td_hook;

static inline void td_hook_fire(td_hook hook) {
  if (hook.call) hook.call(hook.context);
}

#endif
