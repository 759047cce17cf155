#include <string.h>

#include "client/cli/connect.h"
#include "client/cli/terminal.h"

static tensord_error *ask(const td_command_line *line, tensord_client *client,
                          const tensord_call_options *options, tensord_info **out_info) {
  return tensord_list_ops(client, line->word_count ? line->words[0] : NULL, options, out_info);
}

static const char *text(const tensord_info *info, const char *field) {
  return tensord_info_string(info, field, 0);
}

static void put(const char *before, const tensord_info *info, const char *field, int width) {
  fputs(before, stdout);
  td_put_text(stdout, text(info, field), width);
}

static void print_list(const tensord_info *reply) {
  const char *category = NULL;
  const tensord_info *op;
  for (size_t i = 0; (op = tensord_info_child(reply, "ops", i)); i++) {
    if (!category || strcmp(category, text(op, "category")) != 0) {
      put(category ? "\n" : "", op, "category", 0);
      puts(":");
    }
    category = text(op, "category");
    put("  ", op, "name", 16);
    put(" ", op, "description", 0);
    putchar('\n');
  }
}

static void print_arguments(const tensord_info *op) {
  const tensord_info *item;
  for (size_t i = 0; (item = tensord_info_child(op, "inputs", i)); i++) {
    put(i ? "  " : "\nInputs:\n  ", item, "name", 10);
    put(" ", item, "description", 0);
    puts(tensord_info_bool(item, "optional", 0) ? " (optional)" : "");
  }
  for (size_t i = 0; (item = tensord_info_child(op, "attrs", i)); i++) {
    put(i ? "  " : "\nAttributes:\n  ", item, "name", 10);
    put(" ", item, "type", 7);
    put(" ", item, "description", 0);
    if (*text(item, "default_value")) {
      put(" (default: ", item, "default_value", 0);
      putchar(')');
    }
    puts(tensord_info_bool(item, "required", 0) ? " (required)" : "");
  }
}

static void print_dtypes(const tensord_info *op) {
  puts("\nDtype  Result  Contracts");
  const tensord_info *row;
  for (size_t i = 0; (row = tensord_info_child(op, "dtypes", i)); i++) {
    put("", row, "dtype", 6);
    put(" ", row, "result_dtype", 6);
    if (tensord_info_bool(row, "deterministic", 0)) fputs("  deterministic", stdout);
    if (tensord_info_bool(row, "exact", 0))
      fputs("  exact", stdout);
    else if (tensord_info_count(row, "max_ulp"))
      printf("  max_ulp=%g", tensord_info_float(row, "max_ulp", 0));
    putchar('\n');
  }
  if (!*text(op, "accuracy")) return;
  put("\nAccuracy: ", op, "accuracy", 0);
  putchar('\n');
}

static void print_op(const tensord_info *op) {
  put("", op, "name", 0);
  put(": ", op, "description", 0);
  put("\n\nCategory:   ", op, "category", 0);
  const char *alias;
  for (size_t i = 0; (alias = tensord_info_string(op, "aliases", i)); i++) {
    fputs(i ? ", " : "\nAliases:    ", stdout);
    td_put_text(stdout, alias, 0);
  }
  put("\nType rule:  ", op, "type_rule", 0);
  put("\nShape rule: ", op, "shape_rule", 0);
  for (size_t i = 0; i < tensord_info_count(op, "unknown_axes"); i++) {
    printf("\nUnknown:    the result's axis %d", (int)tensord_info_uint(op, "unknown_axes", i));
    put(" depends on the data, and is at most ", op, "extent_bound", 0);
  }
  putchar('\n');
  print_arguments(op);
  print_dtypes(op);
}

static void print(const td_command_line *line, const tensord_info *reply) {
  if (line->word_count && tensord_info_count(reply, "ops") == 1)
    print_op(tensord_info_child(reply, "ops", 0));
  else
    print_list(reply);
}

static td_exit run(const td_command_line *line) { return td_query(line, ask, print); }

const td_command td_ops_command = {
    .name = "ops",
    .arguments = "[NAME]",
    .summary = "List the daemon's ops, or describe one",
    .details = "With a name or an alias: its inputs, attributes, dtypes and contracts.\n",
    .examples =
        "  tensorctl ops\n"
        "  tensorctl ops sum\n"
        "  tensorctl ops --json\n",
    .flags = td_query_flags,
    .max_words = 1,
    .run = run,
};
