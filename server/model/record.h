/* What became of one model's folder when it was last read: each version, loaded or not. */
#ifndef TD_MODEL_RECORD_H
#define TD_MODEL_RECORD_H

#include "server/model/folder.h"

typedef struct {
  int64_t number;  /* TD_LATEST_VERSION in the one entry of a model that has no versions. */
  td_model *model; /* A reference, or NULL. */
  const char *reason;
  bool failed;
} td_version;

typedef struct {
  const char *name;
  td_version *versions; /* At least one, in rising order. */
  size_t count;
  /* The first failure of the load, if there was one. */
  td_status status;
  td_error err;
  bool is_empty; /* The folder has nothing like a model. */
  /* The repository's. A record is due while the start has yet to load its model. */
  bool blocks_readiness, is_due;
  td_arena arena;
} td_record;

/* Loads the versions that the config chooses from its folder, and logs how each fared. A model that
 * fails still gives a record. With neither that folder nor NAME.onnx it is TD_NOT_FOUND. */
TD_MUST_USE td_status td_record_load(td_serving *serving, const td_model_root *root,
                                     const char *name, td_record **out_record, td_error *err);

/* One with nothing loaded, and with the versions of like unless that is NULL. reason must last. */
TD_MUST_USE td_status td_record_make_idle(const char *name, const td_record *like,
                                          const char *reason, td_record **out_record,
                                          td_error *err);

/* The highest version that is loaded, or NULL. */
td_model *td_record_latest(const td_record *record);

/* Takes NULL too. */
void td_record_free(td_record *record);

#endif
