#include "client/lib/options.h"

#include <string.h>

#include "kernels/base/clock.h"

static td_status too_new(td_error *err) {
  return td_fail(err, TD_INVALID_ARGUMENT,
                 "the options use a member or a flag that libtensord " TD_VERSION " does not know");
}

/* Every member is as wide as a size_t or wider, so that a later one never lands in padding. */
static td_status read_sized(const void *given, void *out, size_t known, td_error *err) {
  enum { MAX_SIZE = 4096 };
  memset(out, 0, known);
  if (!given) return TD_OK;
  size_t size = *(const size_t *)given;
  if (size == 0 || size % sizeof size != 0 || size > MAX_SIZE)
    return td_fail(err, TD_INVALID_ARGUMENT,
                   "the options begin with the size %zu; set it to the sizeof of their struct",
                   size);
  for (size_t i = known; i < size; i++)
    if (((const char *)given)[i]) return too_new(err);
  memcpy(out, given, TD_MIN(size, known));
  return TD_OK;
}

td_status td_read_connect_options(const tensord_connect_options *given,
                                  tensord_connect_options *out_options, td_error *err) {
  TD_TRY(read_sized(given, out_options, sizeof *out_options, err));
  if (!(out_options->lease >= 0))
    return td_fail(err, TD_INVALID_ARGUMENT, "the lease is %g; give seconds, or 0 for the default",
                   out_options->lease);
  uint64_t known =
      TENSORD_CONNECT_INSECURE | TENSORD_CONNECT_NO_SHARED_MEMORY | TENSORD_CONNECT_NO_RETRY;
  return out_options->flags & ~known ? too_new(err) : TD_OK;
}

#define STORING_FLAGS (TENSORD_CALL_DURABLE | TENSORD_CALL_SHARED)

/* To pass over one of the refused flags would do something else than was asked. */
static td_status read_call_options(const tensord_call_options *given, uint64_t refused,
                                   tensord_call_options *out_options, td_error *err) {
  TD_TRY(read_sized(given, out_options, sizeof *out_options, err));
  if (!(out_options->timeout >= 0))
    return td_fail(err, TD_INVALID_ARGUMENT, "the timeout is %g; give seconds, or 0 for none",
                   out_options->timeout);
  uint64_t known =
      TENSORD_CALL_DRY_RUN | TENSORD_CALL_UNFUSED | TENSORD_CALL_MISSING_OK | STORING_FLAGS;
  if (out_options->flags & ~known) return too_new(err);
  refused &= out_options->flags;
  if (!refused) return TD_OK;
  return td_fail(err, TD_INVALID_ARGUMENT, "%s",
                 refused & TENSORD_CALL_DRY_RUN
                     ? "only an op or a program can have a dry run"
                     : "only a put or a copy to a name can make a tensor durable or shared");
}

td_status td_read_call_options(const tensord_call_options *given, tensord_call_options *out_options,
                               td_error *err) {
  return read_call_options(given, STORING_FLAGS, out_options, err);
}

td_status td_read_resident_options(const tensord_call_options *given, const tensord_ref *stored,
                                   tensord_call_options *out_options, td_error *err) {
  bool named = stored && stored->name && *stored->name;
  return read_call_options(given, TENSORD_CALL_DRY_RUN | (named ? 0 : STORING_FLAGS), out_options,
                           err);
}

static td_status own(const char **text, td_arena *arena, td_error *err) {
  if (!*text) return TD_OK;
  size_t bytes = strlen(*text) + 1;
  char *copy = TD_ARENA_NEW(arena, char, bytes);
  if (!copy) return td_out_of_memory(err, bytes);
  *text = memcpy(copy, *text, bytes);
  return TD_OK;
}

td_status td_own_call_options(tensord_call_options *options, td_arena *arena, td_error *err) {
  TD_TRY(own(&options->device, arena, err));
  return own(&options->require, arena, err);
}

int64_t td_deadline_of(const tensord_call_options *options) {
  double seconds = options->timeout;
  return seconds <= 0 || seconds > 1e9 ? 0 : td_now_ns() + (int64_t)(seconds * 1e9);
}
