/* The entries and the tenants of a scenario file. */
#include <string.h>

#include "client/cli/bench/scenario_parts.h"
#include "client/cli/expr/expression.h"
#include "client/cli/literal.h"
#include "kernels/base/text.h"

enum { MAX_NAME_BYTES = 200, MAX_ATTRIBUTES = 32, SHOWN_BYTES = 60 };

td_status td_read_shape(const td_config *node, td_shape *out_shape, td_error *err) {
  if (!node) return TD_OK;
  td_type type;
  if (node->kind == TD_CONFIG_LIST) {
    int64_t extents[TD_MAX_RANK] = {0};
    if (node->count) TD_TRY(td_config_list(node, TD_MAX_RANK, err));
    for (const td_config *item = node->first; item; item = item->next) {
      if (item->kind == TD_CONFIG_LIST || (item->text && strchr(item->text, 'x')))
        return td_config_fail(node, err, "this is one shape; an entry takes several as shapes");
      TD_TRY(td_config_count(item, 0, INT64_MAX, &extents[item->index], err));
      if (item->text && item->text[0] == '0' && item->text[1])
        return td_config_fail(item, err, "write numbers with no commas in them, as in 1024");
    }
    TD_TRY(td_config_blame(node, td_type_make(TD_F64, extents, node->count, &type, err), err));
  } else {
    const char *text = "";
    TD_TRY(td_config_text(node, &text, err));
    TD_TRY(td_config_blame(node, td_parse_shape(text, TD_F64, &type, err), err));
  }
  *out_shape = type.shape;
  return TD_OK;
}

static td_status read_dtype(const td_config *node, td_dtype *out_dtype, td_error *err) {
  if (!node) return TD_OK;
  if (node->kind == TD_CONFIG_LIST)
    return td_config_fail(node, err, "this is one dtype; an entry takes several as dtypes");
  TD_TRY(td_config_expect(node, TD_CONFIG_SCALAR, err));
  return td_config_blame(node, td_dtype_parse(node->text, out_dtype, err), err);
}

static td_status read_range(const td_config *node, td_tensor_spec *spec, td_error *err) {
  if (!node) return TD_OK;
  if (node->kind != TD_CONFIG_LIST || node->count != 2)
    return td_config_fail(node, err, "expected two numbers, such as [-1, 1]");
  TD_TRY(td_config_number(node->first, &spec->low, err));
  TD_TRY(td_config_number(node->first->next, &spec->high, err));
  spec->has_range = true;
  return spec->low <= spec->high ? TD_OK : td_config_fail(node, err, "the lower end comes first");
}

static bool is_device_name(const char *name) {
  if (!strncmp(name, "cuda:", 5)) return name[5] && !name[5 + strspn(name + 5, "0123456789")];
  return !strcmp(name, "auto") || !strcmp(name, "cpu") || !strcmp(name, "cuda");
}

td_status td_read_device(const td_config *node, const char **out_device, td_error *err) {
  TD_TRY(td_config_text(node, out_device, err));
  if (!node || is_device_name(*out_device)) return TD_OK;
  return td_config_fail(node, err, "%s is not a device: auto, cpu, cuda or cuda:N",
                        td_quote(*out_device).text);
}

td_status td_read_data_place(const td_config *node, td_data_place *out_place, td_error *err) {
  static const char *const places[] = {"inline", "resident", NULL};
  int index = 0;
  TD_TRY(td_config_choice(node, places, &index, err));
  if (node) *out_place = index ? TD_DATA_RESIDENT : TD_DATA_INLINE;
  return TD_OK;
}

td_status td_read_tensor_spec(const td_config *map, td_tensor_spec *spec, td_error *err) {
  const td_config *dtype = td_config_get(map, "dtype"), *shape = td_config_get(map, "shape");
  spec->has_dtype |= dtype != NULL;
  spec->has_shape |= shape != NULL;
  TD_TRY(read_dtype(dtype, &spec->dtype, err));
  TD_TRY(td_read_shape(shape, &spec->shape, err));
  TD_TRY(read_range(td_config_get(map, "range"), spec, err));
  return td_read_data_place(td_config_get(map, "data"), &spec->data, err);
}

td_status td_read_name(const td_config *node, const char **out_name, td_error *err) {
  TD_TRY(td_config_text(node, out_name, err));
  if (!node || strlen(node->text) <= MAX_NAME_BYTES) return TD_OK;
  return td_config_fail(node, err, "a name has at most %d bytes", MAX_NAME_BYTES);
}

td_status td_read_thresholds(td_scenario *scenario, const td_config *node, size_t entry,
                             size_t tenant, td_error *err) {
  if (!node) return TD_OK;
  if (node->kind != TD_CONFIG_LIST)
    return td_config_fail(node, err, "expected a list, such as [p99 < 5ms, rps >= 1000]");
  for (const td_config *item = node->first; item; item = item->next) {
    if (item->kind != TD_CONFIG_SCALAR)
      return td_config_fail(item, err, "expected a threshold, such as p99 < 5ms");
    TD_TRY(td_config_blame(
        item, td_scenario_add_threshold(scenario, item->text, entry, tenant, err), err));
  }
  return TD_OK;
}

static td_status read_weight(const td_config *map, double *out_weight, td_error *err) {
  const td_config *node = td_config_get(map, "weight");
  *out_weight = 1;
  TD_TRY(td_config_number(node, out_weight, err));
  if (!node || (*out_weight >= 1e-9 && *out_weight <= 1e9)) return TD_OK;
  return td_config_fail(node, err, "a weight is from 1e-9 to 1e9, not %s",
                        td_quote(node->text).text);
}

static td_status note_origin(td_scenario *scenario, const td_config *node, const char **out_origin,
                             td_error *err) {
  return td_scenario_format(scenario, out_origin, err, "%s", td_config_where(node).text);
}

static size_t find_tenant(const td_scenario *scenario, const char *name) {
  for (size_t i = 0; i < scenario->tenant_count; i++)
    if (!strcmp(scenario->tenants[i].name, name)) return i;
  return TD_EVERY;
}

static td_status read_tenant(td_scenario *scenario, const td_config *node,
                             td_scenario_tenant *tenant, td_error *err) {
  static const char *const keys[] = {"name",      "weight",     "token_file",
                                     "token_env", "thresholds", NULL};
  if (td_config_get(node, "token"))
    return td_config_fail(td_config_get(node, "token"), err,
                          "a scenario holds no secrets; use token_file or token_env");
  TD_TRY(td_config_keys(node, keys, err));
  TD_TRY(td_read_name(td_config_get(node, "name"), &tenant->name, err));
  if (!tenant->name) return td_config_fail(node, err, "a tenant needs a name");
  if (find_tenant(scenario, tenant->name) != TD_EVERY)
    return td_config_fail(node, err, "two tenants have the name %s", td_quote(tenant->name).text);
  TD_TRY(read_weight(node, &tenant->weight, err));
  TD_TRY(td_config_exclusive(node, "token_file", "token_env", err));
  const td_config *file = td_config_get(node, "token_file"),
                  *variable = td_config_get(node, "token_env");
  TD_TRY(td_config_path(file, &scenario->arena, &tenant->token_file, err));
  TD_TRY(td_config_text(variable, &tenant->token_env, err));
  TD_TRY(note_origin(scenario, file ? file : variable ? variable : node, &tenant->origin, err));
  return td_read_thresholds(scenario, td_config_get(node, "thresholds"), TD_EVERY, node->index,
                            err);
}

static td_status read_tenants(td_scenario *scenario, const td_config *list, td_error *err) {
  if (!list) return TD_OK;
  td_scenario_tenant *tenants;
  TD_TRY(td_config_list(list, TD_MAX_TENANTS, err));
  TD_SCENARIO_NEW(scenario, tenants, list->count, err);
  scenario->tenants = tenants;
  scenario->tenant_count = 0;
  scenario->names_tenants = true;
  for (const td_config *node = list->first; node; node = node->next, scenario->tenant_count++)
    TD_TRY(read_tenant(scenario, node, &tenants[node->index], err));
  return TD_OK;
}

static td_status read_number(const td_config *node, td_scalar *out_number, td_error *err) {
  TD_TRY(td_config_expect(node, TD_CONFIG_SCALAR, err));
  return td_config_blame(node, td_parse_number(node->text, out_number, err), err);
}

static td_status read_attribute(td_scenario *scenario, const td_config *node, td_attr *attr,
                                td_error *err) {
  attr->name = node->key;
  if (node->kind != TD_CONFIG_LIST) {
    TD_TRY(td_config_expect(node, TD_CONFIG_SCALAR, err));
    attr->form = td_is_number(node->text) ? TD_VALUE_SCALAR : TD_VALUE_STRING;
    if (attr->form == TD_VALUE_SCALAR) return read_number(node, &attr->scalar, err);
    return td_config_text(node, &attr->string, err);
  }
  td_scalar *items;
  TD_SCENARIO_NEW(scenario, items, node->count, err);
  *attr = (td_attr){node->key, TD_VALUE_LIST, .list = items, .list_count = node->count};
  for (const td_config *item = node->first; item; item = item->next) {
    TD_TRY(read_number(item, &items[item->index], err));
    if (items[item->index].kind == TD_KIND_BOOL || items[item->index].kind == TD_KIND_UNSIGNED)
      return td_config_fail(item, err, "a list holds i64 or f64 numbers");
  }
  return TD_OK;
}

static td_status read_attributes(td_scenario *scenario, const td_config *map, td_entry *entry,
                                 td_error *err) {
  if (!map) return TD_OK;
  if (entry->kind == TD_ENTRY_PROGRAM)
    return td_config_fail(map, err, "a program has its attributes in its text: sum(a, axis=1)");
  TD_TRY(td_config_expect(map, TD_CONFIG_MAP, err));
  if (map->count > MAX_ATTRIBUTES)
    return td_config_fail(map, err, "there are more than %d attributes", MAX_ATTRIBUTES);
  td_attr *attrs;
  TD_SCENARIO_NEW(scenario, attrs, map->count, err);
  entry->attrs = attrs;
  for (const td_config *node = map->first; node; node = node->next)
    TD_TRY(read_attribute(scenario, node, &attrs[entry->attr_count++], err));
  return TD_OK;
}

static td_status read_input(const td_config *node, td_entry_input *input, td_error *err) {
  static const char *const keys[] = {"dtype", "shape", "range", "data", NULL};
  input->name = node->key;
  if (node->key && (!*node->key || node->key[td_name_length(node->key)]))
    return td_config_fail(node, err, "an input's name is made of letters, digits and _");
  if (node->key && td_is_reserved_name(node->key))
    return td_config_fail(node, err, "this is a constant, and cannot name an input");
  if (node->kind == TD_CONFIG_NULL) return TD_OK;
  input->is_number = node->kind == TD_CONFIG_SCALAR && td_is_number(node->text);
  if (input->is_number) return read_number(node, &input->number, err);
  if (node->kind != TD_CONFIG_MAP)
    return td_config_fail(node, err, "an input is a number, or a tensor such as {shape: 64x64}");
  TD_TRY(td_config_keys(node, keys, err));
  return td_read_tensor_spec(node, &input->tensor, err);
}

static td_status read_model_input(td_scenario *scenario, const td_config *node,
                                  td_entry_input *input, td_error *err) {
  static const char *const keys[] = {"shape", "range", "value", "file", NULL};
  input->name = node->key;
  if (node->kind == TD_CONFIG_NULL) return TD_OK;
  const td_config *value = td_config_get(node, "value");
  if (node->kind == TD_CONFIG_SCALAR && td_is_number(node->text)) {
    value = node;
  } else if (node->kind != TD_CONFIG_MAP) {
    return td_config_fail(node, err, "an input is a number, {shape: 8x128} or {file: ids.npy}");
  } else {
    TD_TRY(td_config_keys(node, keys, err));
    TD_TRY(td_config_exclusive(node, "range", "value", err));
    for (int i = 0; i < 3; i++) TD_TRY(td_config_exclusive(node, keys[i], "file", err));
    TD_TRY(td_config_path(td_config_get(node, "file"), &scenario->arena, &input->given, err));
    TD_TRY(td_read_tensor_spec(node, &input->tensor, err));
  }
  input->is_number = value != NULL;
  return value ? read_number(value, &input->number, err) : TD_OK;
}

/* The keys that only a model takes, and those that it does not. */
static td_status read_model_keys(const td_config *node, td_entry *entry, td_error *err) {
  static const char *const others[] = {"attributes", "dtype",  "dtypes", "range",
                                       "data",       "output", "device"};
  const td_config *version = td_config_get(node, "version"),
                  *batch_size = td_config_get(node, "batch_size");
  if (entry->kind != TD_ENTRY_MODEL)
    return version || batch_size
               ? td_config_fail(version ? version : batch_size, err, "this is only for a model")
               : TD_OK;
  for (size_t i = 0; i < TD_COUNTOF(others); i++)
    if (td_config_get(node, others[i]))
      return td_config_fail(td_config_get(node, others[i]), err, "a model does not take this");
  TD_TRY(td_config_text(version, &entry->version, err));
  return td_config_count(batch_size, 1, INT32_MAX, &entry->batch_size, err);
}

/* An op's inputs are in order, and those of a program or a model have names. */
static td_status read_inputs(td_scenario *scenario, const td_config *all, td_entry *entry,
                             td_error *err) {
  if (!all) return TD_OK;
  if (entry->kind == TD_ENTRY_OP)
    TD_TRY(td_config_list(all, TD_MAX_PROGRAM_INPUTS, err));
  else
    TD_TRY(td_config_expect(all, TD_CONFIG_MAP, err));
  if (all->count > TD_MAX_PROGRAM_INPUTS)
    return td_config_fail(all, err, "a %s has at most %d inputs",
                          entry->kind == TD_ENTRY_MODEL ? "model" : "program",
                          TD_MAX_PROGRAM_INPUTS);
  td_entry_input *inputs;
  TD_SCENARIO_NEW(scenario, inputs, all->count, err);
  entry->inputs = inputs;
  for (const td_config *node = all->first; node; node = node->next) {
    td_entry_input *input = &inputs[entry->input_count++];
    TD_TRY(entry->kind == TD_ENTRY_MODEL ? read_model_input(scenario, node, input, err)
                                         : read_input(node, input, err));
  }
  return TD_OK;
}

static td_status read_sender(const td_scenario *scenario, const td_config *node, td_entry *entry,
                             td_error *err) {
  entry->tenant = TD_EVERY;
  if (!node) return TD_OK;
  if (!scenario->names_tenants) return td_config_fail(node, err, "the scenario has no tenants");
  TD_TRY(td_config_expect(node, TD_CONFIG_SCALAR, err));
  entry->tenant = find_tenant(scenario, node->text);
  if (entry->tenant != TD_EVERY) return TD_OK;
  const char *nearest = scenario->tenants[0].name;
  for (size_t i = 1; i < scenario->tenant_count; i++)
    if (td_edit_distance(node->text, scenario->tenants[i].name) <
        td_edit_distance(node->text, nearest))
      nearest = scenario->tenants[i].name;
  return td_config_fail(node, err, "unknown tenant %s; the nearest is %s",
                        td_quote(node->text).text, td_quote(nearest).text);
}

/* The op, or the start of the program on one line. */
static td_status name_after_text(td_scenario *scenario, td_entry *entry, td_error *err) {
  size_t whole = strlen(entry->text);
  while (whole && entry->text[whole - 1] == '\n') whole--;
  size_t length = TD_MIN(strcspn(entry->text, "\n"), SHOWN_BYTES);
  while (length && (entry->text[length] & 0xc0) == 0x80) length--;
  return td_scenario_format(scenario, &entry->name, err, "%.*s%s", (int)length, entry->text,
                            length < whole ? "..." : "");
}

static td_status read_entry(td_scenario *scenario, const td_config *node, td_entry *entry,
                            td_error *err) {
  static const char *const keys[] = {"op",         "program", "name",    "weight",     "attributes",
                                     "inputs",     "dtype",   "dtypes",  "shape",      "shapes",
                                     "range",      "data",    "output",  "device",     "tenant",
                                     "thresholds", "model",   "version", "batch_size", NULL};
  TD_TRY(td_config_keys(node, keys, err));
  TD_TRY(td_config_exclusive(node, "op", "program", err));
  TD_TRY(td_config_exclusive(node, "op", "model", err));
  TD_TRY(td_config_exclusive(node, "program", "model", err));
  TD_TRY(td_config_exclusive(node, "dtype", "dtypes", err));
  TD_TRY(td_config_exclusive(node, "shape", "shapes", err));
  const td_config *op = td_config_get(node, "op"), *model = td_config_get(node, "model");
  const td_config *text = op ? op : model ? model : td_config_get(node, "program");
  if (!text) return td_config_fail(node, err, "an entry needs an op or a program, or a model");
  entry->kind = op ? TD_ENTRY_OP : model ? TD_ENTRY_MODEL : TD_ENTRY_PROGRAM;
  TD_TRY(read_model_keys(node, entry, err));
  TD_TRY(td_config_text(text, &entry->text, err));
  TD_TRY(note_origin(scenario, text, &entry->origin, err));
  TD_TRY(name_after_text(scenario, entry, err));
  TD_TRY(td_read_name(td_config_get(node, "name"), &entry->name, err));
  TD_TRY(read_weight(node, &entry->weight, err));
  TD_TRY(read_attributes(scenario, td_config_get(node, "attributes"), entry, err));
  TD_TRY(read_inputs(scenario, td_config_get(node, "inputs"), entry, err));
  TD_TRY(td_read_tensor_spec(node, &entry->tensors, err));
  TD_TRY(td_read_data_place(td_config_get(node, "output"), &entry->output, err));
  TD_TRY(td_read_device(td_config_get(node, "device"), &entry->device, err));
  return read_sender(scenario, td_config_get(node, "tenant"), entry, err);
}

static bool is_entry_name(const td_scenario *scenario, const char *name) {
  for (size_t i = 0; i < scenario->entry_count; i++)
    if (!strcmp(scenario->entries[i].name, name)) return true;
  return false;
}

/* dtype and shape are items of the entry's lists, or NULL. */
static td_status add_variant(td_scenario *scenario, const td_config *node, td_entry entry,
                             const td_config *dtype, const td_config *shape, td_error *err) {
  entry.tensors.has_dtype |= dtype != NULL;
  entry.tensors.has_shape |= shape != NULL;
  TD_TRY(read_dtype(dtype, &entry.tensors.dtype, err));
  TD_TRY(td_read_shape(shape, &entry.tensors.shape, err));
  const char *stem;
  TD_TRY(td_scenario_format(scenario, &stem, err, "%s%s%s%s", entry.name, dtype || shape ? " " : "",
                            dtype ? td_dtype_name(entry.tensors.dtype) : "",
                            shape ? td_format_shape(&entry.tensors.shape).text : ""));
  entry.name = stem;
  for (size_t copy = 2; is_entry_name(scenario, entry.name); copy++) {
    if (td_config_get(node, "name"))
      return td_config_fail(node, err, "two entries have the name %s", td_quote(stem).text);
    TD_TRY(td_scenario_format(scenario, &entry.name, err, "%s #%zu", stem, copy));
  }
  if (scenario->entry_count == TD_MAX_ENTRIES)
    return td_config_fail(node, err, "there are more than %d entries, with each dtype and shape",
                          TD_MAX_ENTRIES);
  scenario->entries[scenario->entry_count++] = entry;
  return td_read_thresholds(scenario, td_config_get(node, "thresholds"), scenario->entry_count - 1,
                            TD_EVERY, err);
}

static td_status add_variants(td_scenario *scenario, const td_config *node, td_error *err) {
  td_entry entry = {0};
  TD_TRY(read_entry(scenario, node, &entry, err));
  const td_config *dtypes = td_config_get(node, "dtypes"), *shapes = td_config_get(node, "shapes");
  TD_TRY(td_config_list(dtypes, TD_MAX_ENTRIES, err));
  TD_TRY(td_config_list(shapes, TD_MAX_ENTRIES, err));
  entry.weight /= (double)((dtypes ? dtypes->count : 1) * (shapes ? shapes->count : 1));
  const td_config *dtype = dtypes ? dtypes->first : NULL;
  do {
    const td_config *shape = shapes ? shapes->first : NULL;
    do {
      TD_TRY(add_variant(scenario, node, entry, dtype, shape, err));
    } while (shape && (shape = shape->next));
  } while (dtype && (dtype = dtype->next));
  return TD_OK;
}

td_status td_read_mix(td_scenario *scenario, const td_config *root, td_error *err) {
  const td_config *tenants = td_config_get(root, "tenants"), *mix = td_config_get(root, "mix");
  TD_TRY(read_tenants(scenario, tenants, err));
  if (!mix) return td_config_fail(root, err, "a scenario needs a mix, such as mix: [{op: add}]");
  TD_TRY(td_config_list(mix, TD_MAX_ENTRIES, err));
  TD_SCENARIO_NEW(scenario, scenario->entries, TD_MAX_ENTRIES, err);
  for (const td_config *node = mix->first; node; node = node->next)
    TD_TRY(add_variants(scenario, node, err));
  for (const td_config *node = tenants ? tenants->first : NULL; node; node = node->next) {
    bool sends = false;
    for (size_t i = 0; i < scenario->entry_count; i++)
      sends |=
          scenario->entries[i].tenant == TD_EVERY || scenario->entries[i].tenant == node->index;
    if (!sends) return td_config_fail(node, err, "no entry of the mix is sent by this tenant");
  }
  return TD_OK;
}
