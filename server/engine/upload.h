/* Fills a new tensor's buffer from pieces that arrive in order, and copies each of them once.
 *
 * On the host a piece goes straight into the buffer, while a worker has fresh pages supplied ahead
 * of it. For a GPU it goes into one of two pinned lanes, and the GPU empties each while the other
 * fills. Any thread may call, but only one at a time may feed. */
#ifndef TD_ENGINE_UPLOAD_H
#define TD_ENGINE_UPLOAD_H

#include <pthread.h>

#include "server/engine/transfer.h"

typedef struct td_upload td_upload;

typedef struct {
  td_upload *upload;
  td_transfer transfer;
  bool busy;
} td_upload_lane;

/* The owner starts from zeros, and fills in the first part. */
struct td_upload {
  td_engine *engine;
  td_tenant *tenant;
  /* Copies bytes of the piece that is being fed, from offset on. */
  void (*load)(td_upload *upload, size_t offset, size_t bytes, void *out);
  /* That piece has been used up, and the next may be fed. On any thread. */
  void (*fed)(td_upload *upload);
  /* Fires once, on any thread, when the upload is over and nobody is inside it. It takes over the
   * reference to buffer, which may be NULL, and after a failure holds garbage. */
  void (*done)(td_upload *upload, td_status status, const td_error *err);

  /* The owner may read these. */
  td_buffer *buffer;
  atomic_size_t received;
  atomic_bool failed;

  /* The engine's own. */
  size_t length, loaded; /* Of the piece. */
  unsigned filling;      /* Which lane, */
  size_t filled;         /* and how far. */
  td_task populate;
  atomic_bool populating;
  size_t populated;

  pthread_mutex_t lock; /* Guards what follows. No callback runs under it. */
  td_upload_lane lanes[2];
  bool feeder_waits; /* For its lane, whose transfer then feeds the rest of the piece. */
  int users;
  bool over;
  td_status status;
  td_error err;
};

void td_upload_init(td_upload *upload);
void td_upload_destroy(td_upload *upload);

/* Keeps done from firing until the matching leave. False if the upload is over. */
bool td_upload_enter(td_upload *upload);

/* The upload is over if ends is set or status is a failure, of which the first counts. It may be
 * gone when this returns. */
void td_upload_leave(td_upload *upload, bool ends, td_status status, const td_error *err);

/* The rest need an enter. This one reserves all that the upload needs, and for a GPU may be slow.
 * The lanes are only for one that comes in pieces. */
TD_MUST_USE td_status td_upload_allocate(td_upload *upload, int memory, size_t bytes,
                                         bool in_pieces, td_error *err);

/* Takes the next length bytes, for which the buffer has room. On the host, fed fires before this
 * returns. After a failure it may not fire at all. */
void td_upload_feed(td_upload *upload, size_t length);

#endif
