/* Ends a call from outside its method, which sees the same as when a client goes away.
 *
 * Only a status that is sent in the usual way can carry trailers. So the status goes out here, and
 * whatever the method sends from then on is dropped. If the status is stuck behind a reply that the
 * client does not read, the watchdog cancels the call. */
#include <stdlib.h>

#include "server/rpc/rpc.h"

void td_rpc_cancel(td_rpc *rpc, td_status status, const td_error *err) {
  grpc_call_cancel_with_status(rpc->call, (grpc_status_code)status, err->text, NULL);
}

td_status td_rpc_recheck(const td_rpc *rpc, td_error *err) {
  if (!rpc->credential.tenant) return TD_OK;
  return td_directory_recheck(rpc->server->directory, &rpc->credential, err);
}

static void status_left(td_event *event, bool ok) {
  (void)ok;
  td_rpc_release(TD_CONTAINER_OF(event, td_cutoff, event)->rpc);
}

void td_rpc_send_cutoff(td_rpc *rpc) {
  td_cutoff *cutoff = rpc->cutoff;
  rpc->owes_status = false;
  cutoff->event.handle = status_left;
  td_rpc_send_status(rpc, false, cutoff->status, &cutoff->err, &cutoff->event);
}

/* The event's reference passes to the batch with the status. */
static void cut_off(td_event *event, bool ok) {
  (void)ok;
  td_rpc *rpc = TD_CONTAINER_OF(event, td_cutoff, event)->rpc;
  unsigned before = atomic_fetch_or(&rpc->outlet, TD_CUT_OFF);
  if (before & TD_FINISHED) {
    td_rpc_release(rpc);
    return;
  }
  td_rpc_lose_client(rpc);
  if (before & TD_SENDING)
    rpc->owes_status = true;
  else
    td_rpc_send_cutoff(rpc);
}

/* False if the call is ending already. */
static bool retain(td_rpc *rpc) {
  int references = rpc->references;
  while (references && !atomic_compare_exchange_weak(&rpc->references, &references, references + 1))
    continue;
  return references;
}

void td_rpc_abort(td_rpc *rpc, td_status status, const td_error *err) {
  td_cutoff *cutoff = malloc(sizeof *cutoff), *none = NULL;
  if (!cutoff) {
    td_rpc_cancel(rpc, status, err);
    return;
  }
  *cutoff = (td_cutoff){{.handle = cut_off}, rpc, status, *err};
  if (!atomic_compare_exchange_strong(&rpc->cutoff, &none, cutoff))
    free(cutoff);
  else if (retain(rpc))
    td_rpc_start_batch(rpc, NULL, 0, &cutoff->event);
}
