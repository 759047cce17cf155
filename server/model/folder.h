/* Finds models, their versions and their files on disk. All that is given lives in arena. No
 * message has a path, since clients read them. */
#ifndef TD_MODEL_FOLDER_H
#define TD_MODEL_FOLDER_H

#include "server/model/internal.h"

typedef struct {
  const char *name;
  bool is_folder; /* Or a link to one. */
} td_folder_item;

typedef struct {
  td_folder_item *items; /* By name, without the hidden ones. */
  size_t count;
} td_listing;

/* What is not there, or is no folder, is TD_NOT_FOUND. */
TD_MUST_USE td_status td_listing_read(const char *path, td_arena *arena, td_listing *out_listing,
                                      td_error *err);

/* The folder of --models. */
typedef struct {
  const char *path;
  const char *sole_model; /* The name of the model whose own folder it is, or NULL. */
} td_model_root;

/* Keeps sole_model, which may be NULL, unless the folder is laid out as a repository. */
TD_MUST_USE td_status td_model_root_settle(td_model_root *root, td_arena *arena, td_error *err);

/* The name of its only FILE.onnx, or NULL if it has none or several. */
const char *td_listing_only_onnx(const td_listing *listing);

/* Lists the repository, with an item for each name of a model: NAME for the folder NAME, and for
 * the file NAME.onnx. With warn, the log names what is passed over. */
TD_MUST_USE td_status td_listing_read_models(const td_model_root *root, bool warn, td_arena *arena,
                                             td_listing *out_listing, td_error *err);

/* NULL if it has none of that name. */
const td_folder_item *td_listing_find(const td_listing *listing, const char *name);

/* Gives -1 unless it is a folder with a number for a name. */
int64_t td_folder_version(const td_folder_item *item);

/* Sets the source's folder and file. filename may name a file in folder, or a folder that has
 * model.onnx. A model of another format is TD_UNIMPLEMENTED, and none at all is TD_NOT_FOUND. */
TD_MUST_USE td_status td_find_model_file(const char *folder, const char *filename, td_arena *arena,
                                         td_model_source *source, td_error *err);

#endif
