/* Gives a device whose work cannot be interrupted to one tenant at a time.
 *
 * Any number of one tenant's launches may have the floor together. So all the time that passes
 * meanwhile is that tenant's, and the host's clock can measure it. They look between kernels
 * whether another tenant is due, and if so let their kernels end and queue again. Any thread may
 * call, and passes in the clock. */
#ifndef TD_BACKEND_FLOOR_H
#define TD_BACKEND_FLOOR_H

#include <pthread.h>

#include "kernels/backend/fair.h"

/* One launch's place. It starts as zeros. */
typedef struct {
  atomic_bool granted;
  int64_t busy_ns; /* Its part of the time for which it has had the floor, up to its last leave. */

  /* The floor's own. */
  td_turn turn;
  int64_t joined_at;
} td_seat;

typedef struct {
  pthread_mutex_t lock;
  pthread_cond_t changed;
  td_fair fair;
  td_share *owner;      /* The latest, if there are no holders. */
  int holders;          /* Seats that are granted. */
  int64_t charged_to;   /* On the clock. */
  int64_t each_ns;      /* What a seat that had always held the floor would have been given. */
  int64_t shared_until; /* Until then, on the clock, several tenants count as using the device. */
} td_floor;

void td_floor_init(td_floor *floor);

/* Grants the seat, now or later. share may be NULL. */
void td_floor_ask(td_floor *floor, td_share *share, td_seat *seat, int64_t now_ns);

/* Blocks until the seat is granted. */
void td_floor_wait(td_floor *floor, td_seat *seat);

typedef enum {
  TD_FLOOR_ALONE,  /* No other tenant has been here lately. */
  TD_FLOOR_SHARED, /* One may come at any moment, so keep kernels short. */
  TD_FLOOR_YIELD,  /* One is due. */
} td_floor_state;

/* For a holder. */
td_floor_state td_floor_look(td_floor *floor, int64_t now_ns);

/* Does nothing to a seat that has left. Not for one that waits. */
void td_floor_leave(td_floor *floor, td_seat *seat, int64_t now_ns);

#endif
