#include "server/api/catalog.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "server/api/outline.pb-c.h"

enum { MAX_FILES = 16, MAX_SERVICES = 16 };

/* The build makes these. */
extern const char td_descriptor_set[];
extern const size_t td_descriptor_set_bytes;

struct td_catalog {
  Outline__FileSet *set;
  Outline__File *files[MAX_FILES];
  size_t file_count;
  char services[MAX_SERVICES][128];
  size_t service_count;
};

static bool read_outlines(td_catalog *catalog) {
  catalog->set =
      outline__file_set__unpack(NULL, td_descriptor_set_bytes, (const uint8_t *)td_descriptor_set);
  if (!catalog->set) return false;
  for (size_t i = 0; i < catalog->set->n_files; i++) {
    const ProtobufCBinaryData *encoded = &catalog->set->files[i];
    Outline__File *file = outline__file__unpack(NULL, encoded->len, encoded->data);
    if (!file) return false;
    TD_ASSERT(i < MAX_FILES && catalog->service_count + file->n_services <= MAX_SERVICES);
    catalog->files[catalog->file_count++] = file;
    for (size_t k = 0; k < file->n_services; k++)
      snprintf(catalog->services[catalog->service_count++], sizeof catalog->services[0], "%s.%s",
               file->package, file->services[k]->name);
  }
  return true;
}

td_status td_catalog_create(td_catalog **out_catalog, td_error *err) {
  td_catalog *catalog = calloc(1, sizeof *catalog);
  if (!catalog || !read_outlines(catalog)) {
    td_catalog_destroy(catalog);
    return td_out_of_memory(err, td_descriptor_set_bytes);
  }
  *out_catalog = catalog;
  return TD_OK;
}

void td_catalog_destroy(td_catalog *catalog) {
  if (!catalog) return;
  for (size_t i = 0; i < catalog->file_count; i++)
    outline__file__free_unpacked(catalog->files[i], NULL);
  outline__file_set__free_unpacked(catalog->set, NULL);
  free(catalog);
}

ProtobufCBinaryData *td_catalog_file(const td_catalog *catalog, const char *name) {
  for (size_t i = 0; i < catalog->file_count; i++)
    if (!strcmp(catalog->files[i]->name, name)) return &catalog->set->files[i];
  return NULL;
}

/* What follows "SCOPE." in symbol, or NULL. */
static const char *inside(const char *scope, const char *symbol) {
  size_t length = strlen(scope);
  return !strncmp(symbol, scope, length) && symbol[length] == '.' ? symbol + length + 1 : NULL;
}

static bool in_members(Outline__Member *const *members, size_t count, const char *symbol) {
  for (size_t i = 0; i < count; i++)
    if (!strcmp(members[i]->name, symbol)) return true;
  return false;
}

static bool in_scopes(Outline__Scope *const *scopes, size_t count, const char *symbol) {
  for (size_t i = 0; i < count; i++) {
    const char *rest = inside(scopes[i]->name, symbol);
    if (rest ? in_members(scopes[i]->members, scopes[i]->n_members, rest)
             : !strcmp(scopes[i]->name, symbol))
      return true;
  }
  return false;
}

static bool in_messages(Outline__Message *const *messages, size_t count, const char *symbol) {
  for (size_t i = 0; i < count; i++) {
    const Outline__Message *message = messages[i];
    if (!strcmp(message->name, symbol)) return true;
    const char *rest = inside(message->name, symbol);
    if (rest)
      return in_members(message->fields, message->n_fields, rest) ||
             in_members(message->oneofs, message->n_oneofs, rest) ||
             in_scopes(message->enums, message->n_enums, rest) ||
             in_messages(message->messages, message->n_messages, rest);
  }
  return false;
}

ProtobufCBinaryData *td_catalog_file_with(const td_catalog *catalog, const char *symbol) {
  for (size_t i = 0; i < catalog->file_count; i++) {
    const Outline__File *file = catalog->files[i];
    const char *rest = inside(file->package, symbol);
    if (rest && (in_messages(file->messages, file->n_messages, rest) ||
                 in_scopes(file->enums, file->n_enums, rest) ||
                 in_scopes(file->services, file->n_services, rest)))
      return &catalog->set->files[i];
  }
  return NULL;
}

const char *td_catalog_service(const td_catalog *catalog, size_t index) {
  return index < catalog->service_count ? catalog->services[index] : NULL;
}
