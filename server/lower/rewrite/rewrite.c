#include <math.h>

#include "kernels/base/convert.h"
#include "server/lower/rewrite/match.h"

double td_number_of(const td_builder *b, td_symbol x) {
  double number = NAN;
  if (td_is_known(b, x) && td_count_of(b, x) == 1)
    td_convert(TD_F64, &number, td_dtype_of(b, x), td_definition_of(b, x)->data);
  return number;
}

td_symbol td_apply_like(td_builder *b, td_symbol node, const td_symbol *inputs, size_t count) {
  const td_definition *like = td_definition_of(b, node);
  return td_apply(b, like->op->name, inputs, count, like->attrs, like->attr_count);
}

typedef enum { FORMULAS, ATTENTION, EPILOGUES, PRECISION } pass;

static td_symbol try_at(td_builder *b, td_symbol root, pass which, td_dtype precision) {
  if (!td_is_float(td_dtype_of(b, root)) || !td_count_of(b, root)) return TD_NO_SYMBOL;
  switch (which) {
    case FORMULAS: return td_rewrite_formula(b, root);
    case ATTENTION: return td_rewrite_attention(b, root);
    case EPILOGUES: return td_rewrite_epilogue(b, root);
    case PRECISION: return td_rewrite_precision(b, root, precision);
  }
  return TD_NO_SYMBOL;
}

static void run_pass(td_builder *b, td_symbols outputs, pass which, td_dtype precision) {
  td_arena arena;
  td_builder_open_arena(b, &arena, NULL, 0);
  td_symbols all = td_collect(b, &arena, outputs);
  for (size_t i = 0; i < all.count && td_ok(b); i++) {
    td_symbol root = b->rewriting = all.items[i];
    td_definition *node = td_definition_of(b, root);
    if (node->kind != TD_IS_NODE) continue;
    for (size_t k = 0; k < node->input_count; k++) {
      td_symbol replacement = td_definition_of(b, node->inputs[k])->replacement;
      if (replacement) node->inputs[k] = replacement;
    }
    td_symbol better = try_at(b, root, which, precision);
    if (!better || !td_ok(b)) continue;
    TD_ASSERT(td_same_type(b, better, root));
    node->replacement = better;
    td_definition_of(b, better)->uses += node->uses;
  }
  b->rewriting = TD_NO_SYMBOL;
  td_builder_close_arena(b, &arena);
}

void td_rewrite(td_builder *b, td_symbols outputs, td_dtype precision) {
  for (pass which = FORMULAS; which <= (precision == TD_F32 ? EPILOGUES : PRECISION); which++)
    run_pass(b, outputs, which, precision);
}
