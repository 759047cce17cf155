/* Tensors in files: .npy, .npz and .safetensors, recognised by content.
 *
 * Reading takes three steps, so that a caller can refuse a tensor, or make do with its type, before
 * any data is read. Nothing in a file is trusted: memory is taken only for bytes that are there.
 * Messages do not name the file; the caller knows how the user wrote it. One thread at a time may
 * use a td_tensor_file. */
#ifndef TD_FORMATS_TENSOR_FILE_H
#define TD_FORMATS_TENSOR_FILE_H

#include "kernels/base/shape.h"
#include "kernels/base/text.h"

typedef struct td_tensor_file td_tensor_file;

/* path may be a pipe. A piped .npz is held whole, since its directory comes last. */
TD_MUST_USE td_status td_tensor_file_open(const char *path, td_tensor_file **out_file,
                                          td_error *err);

/* The keys in the file's order, valid until it is closed. A .npy file has none. */
const char *const *td_tensor_file_keys(const td_tensor_file *file, size_t *out_count);

/* Picks a tensor; call it once. key may be NULL if the file holds only one. TD_NOT_FOUND means that
 * another key would do, so the caller should show them. */
TD_MUST_USE td_status td_tensor_file_select(td_tensor_file *file, const char *key,
                                            td_type *out_type, td_error *err);

/* Gives the next bytes of the picked tensor's elements, row-major and little-endian. A piece may
 * end inside an element. The file's length and checksum are checked before the last piece is given,
 * so an empty tensor is read too. Only a column-major tensor is held whole. */
TD_MUST_USE td_status td_tensor_file_read(td_tensor_file *file, void *out, size_t bytes,
                                          td_error *err);

/* Takes NULL too. */
void td_tensor_file_close(td_tensor_file *file);

typedef enum { TD_SAVE_NPY, TD_SAVE_SAFETENSORS } td_save_format;

/* Appends all that comes before the elements in a file of one tensor. .npy has no use for key. */
TD_MUST_USE td_status td_tensor_file_preamble(td_save_format format, const char *key,
                                              const td_type *type, td_text *out_text,
                                              td_error *err);

#endif
