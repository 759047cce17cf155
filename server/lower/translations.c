/* Finds translations and attributes by name. */
#include <string.h>

#include "server/lower/flow.h"

#define TD_TABLE(name) extern const td_translation td_translations_##name[];
#include "server/lower/ops/tables.def"
#undef TD_TABLE

const td_translation *td_find_translation(const char *op) {
  static const td_translation *const tables[] = {
#define TD_TABLE(name) td_translations_##name,
#include "server/lower/ops/tables.def"
#undef TD_TABLE
  };
  for (size_t i = 0; i < TD_COUNTOF(tables); i++)
    for (const td_translation *row = tables[i]; row->name; row++)
      if (row->name[0] == op[0] && !strcmp(row->name, op)) return row;
  return NULL;
}

bool td_honours(const td_translation *row, const char *attribute) {
  for (const char *at = row->attributes; at && *at; at += *at == ' ') {
    size_t length = strcspn(at, " ");
    if (!strncmp(at, attribute, length) && !attribute[length]) return true;
    at += length;
  }
  return false;
}

const td_onnx_attribute *td_find_attribute(td_onnx_attributes attributes, const char *name) {
  for (size_t i = 0; i < attributes.count; i++)
    if (!strcmp(attributes.items[i].name, name)) return &attributes.items[i];
  return NULL;
}
