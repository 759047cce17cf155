#include "kernels/cuda/emit.h"

#include <string.h>

#include "kernels/base/convert.h"
#include "kernels/ops/plugin.h"

extern const char td_cuda_complex_source[];

static const char *c_type(td_dtype dtype) { return td_dtypes[dtype].c_type; }

static const char *expression(const td_op *op, td_dtype dtype) {
  const char *source = op->source[td_dtype_kind(dtype)];
  TD_ASSERT(source);
  return source;
}

bool td_cuda_can_fault(const td_instr *instr) {
  return instr->code == TD_INSTR_APPLY && instr->op->fault && !td_is_complex(instr->dtype) &&
         strstr(expression(instr->op, instr->dtype), "fault");
}

/* Declares what arithmetic.h promises an expression, apart from the operands. */
static void emit_scope(td_dtype dtype, td_text *text) {
  td_text_printf(text, "typedef %s T; typedef %s U; int fault = 0; ", c_type(dtype),
                 td_dtype_size(dtype) == 8 ? "uint64_t" : "uint32_t");
}

/* Whether device/coarse.h has the row, and the node that it belongs to ends by rounding to 16 bits.
 * That depends on the node alone, so fusion changes no bit. */
static bool may_be_coarse(const td_group *group, int number) {
  static const char *const rows[] = {"exp", "logistic", "logistic_gate", "normal_gate"};
  const td_instr *instr = &group->instrs[number], *end = instr;
  bool listed = false;
  for (size_t i = 0; i < TD_COUNTOF(rows); i++) listed |= !strcmp(instr->op->name, rows[i]);
  while (end < &group->instrs[group->instr_count - 1] && end->code == TD_INSTR_APPLY) end++;
  return listed && instr->dtype == TD_F32 && end->node == instr->node &&
         end->code == TD_INSTR_CAST && (end->dtype == TD_F16 || end->dtype == TD_BF16);
}

static void emit_arguments(const td_instr *instr, td_text *text) {
  for (int i = 0; i < instr->op->arity; i++)
    td_text_printf(text, "%sv%d", i ? ", " : "", instr->args[i]);
  td_text_printf(text, ");\n");
}

/* In a function of its own, so that the expression sees none of the kernel's variables. */
static void emit_plugin(const td_instr *instr, const td_plugin_op *row, td_text *text) {
  TD_ASSERT(row->cuda[instr->dtype]);
  const char *type = c_type(instr->dtype);
  td_text_printf(text, " = [](");
  for (int i = 0; i < row->op.arity; i++)
    td_text_printf(text, "%sconst %s %c", i ? ", " : "", type, 'a' + i);
  td_text_printf(text, ") { typedef %s T; return (T)(\n%s\n    ); }(", type,
                 row->cuda[instr->dtype]);
  emit_arguments(instr, text);
}

static void emit_apply(const td_group *group, int number, td_text *text) {
  const td_instr *instr = &group->instrs[number];
  const td_op *op = instr->op;
  const td_plugin_op *row = td_as_plugin(op);
  if (row) {
    emit_plugin(instr, row, text);
    return;
  }
  bool coarse = may_be_coarse(group, number);
  if (coarse || op->form == TD_FORM_MATH || td_is_complex(instr->dtype)) {
    if (td_is_complex(instr->dtype))
      td_text_printf(text, " = td_%s_%s(", op->name, td_dtype_name(instr->dtype));
    else if (coarse)
      td_text_printf(text, " = td_coarse_%s(", op->name);
    else
      td_text_printf(text, " = %s%s(", op->math, instr->dtype == TD_F32 ? "f" : "");
    emit_arguments(instr, text);
    return;
  }
  td_text_printf(text, ";\n    { ");
  emit_scope(instr->dtype, text);
  for (int i = 0; i < op->arity; i++)
    td_text_printf(text, "const T %c = v%d; ", 'a' + i, instr->args[i]);
  td_text_printf(text, "v%d = (T)(%s); ", number, expression(op, instr->dtype));
  if (td_cuda_can_fault(instr)) td_text_printf(text, "faults.note(exists && fault, %d); ", number);
  td_text_printf(text, "}\n");
}

/* A GPU's conversion from f16 may drop the sign of a NaN. */
static bool needs_sign_back(const td_group *group, const td_instr *cast) {
  if (group->instrs[cast->args[0]].dtype != TD_F16) return false;
  for (const td_instr *user = cast; user < group->instrs + group->instr_count; user++)
    if (user->code == TD_INSTR_APPLY &&
        (user->op->id == TD_OP_signbit || user->op->id == TD_OP_copysign))
      return true;
  return false;
}

static void emit_scalar(td_dtype dtype, int word, td_text *text) {
  if (dtype == TD_C128)
    td_text_printf(text, " = {td_from_bits_f64(p.scalars[%d]), td_from_bits_f64(p.scalars[%d])};\n",
                   word, word + 1);
  else
    td_text_printf(text, " = td_reread<%s>(+p.scalars[%d]);\n", c_type(dtype), word);
}

/* Instruction i becomes the variable vi. */
static void emit_instrs(const td_group *group, int first, int end, td_text *text) {
  int word = 0;
  for (int i = 0; i < first; i++) word += td_cuda_scalar_words(&group->instrs[i]);
  for (int i = first; i < end; word += td_cuda_scalar_words(&group->instrs[i++])) {
    const td_instr *instr = &group->instrs[i];
    td_text_printf(text, "    %s v%d", c_type(instr->dtype), i);
    switch (instr->code) {
      case TD_INSTR_LOAD: td_text_printf(text, " = in.x%u.packs[u].at[j];\n", instr->index); break;
      case TD_INSTR_SCALAR: emit_scalar(instr->dtype, word, text); break;
      case TD_INSTR_CAST: {
        td_dtype from = group->instrs[instr->args[0]].dtype;
        td_text_printf(text, " = td_%s_from_%s(td_widen_%s(v%d));\n", td_dtype_name(instr->dtype),
                       td_dtype_name(td_wide_dtype(from)),
                       needs_sign_back(group, instr) ? "f16_with_sign" : td_dtype_name(from),
                       instr->args[0]);
        break;
      }
      case TD_INSTR_APPLY: emit_apply(group, i, text); break;
      case TD_INSTR_REDUCE: td_text_printf(text, " = reduced;\n"); break;
    }
  }
}

static void emit_inputs(const td_cuda_variant *variant, td_text *text) {
  static const char *const reads[] = {
      [TD_READ_VECTOR] = "VECTOR", [TD_READ_SHIFTED] = "SHIFTED", [TD_READ_SPLAT] = "SPLAT",
      [TD_READ_STEP] = "STEP",     [TD_READ_EACH] = "EACH",       [TD_READ_NOTHING] = "NOTHING",
  };
  td_text_printf(text, "  typedef td_places<uint%d_t, %d, %d, %s> places;\n  struct inputs {\n",
                 variant->wide ? 64 : 32, variant->lanes, variant->depth,
                 variant->shape == TD_CUDA_ELEMENTWISE ? "false" : "true");
  for (int i = 0; i < variant->load_count; i++)
    td_text_printf(text, "    td_input<places, %s, TD_READ_%s> x%d;\n", c_type(variant->dtypes[i]),
                   reads[variant->reads[i]], i);
  td_text_printf(
      text,
      "  };\n"
      "  TD_INLINE void fetch(const td_source *sources, const places &at, inputs &in) {\n");
  for (int i = 0; i < variant->load_count; i++)
    td_text_printf(text, "    in.x%d.fetch(sources[%d], at);\n", i, i);
  for (int i = 0; i < variant->load_count; i++) td_text_printf(text, "    in.x%d.settle();\n", i);
  td_text_printf(text, "  }\n");
}

#define ELEMENT \
  "element(const td_params &p, const inputs &in, int u, int j, bool exists, td_faults &faults"

static void emit_elementwise(const td_group *group, td_text *text) {
  const td_store *stores = group->stores;
  td_text_printf(text, "  struct outputs {\n");
  for (int i = 0; i < group->store_count; i++)
    td_text_printf(text, "    td_pack<%s, places::lanes> y%d;\n",
                   c_type(group->instrs[stores[i].value].dtype), i);
  td_text_printf(text, "  };\n  TD_INLINE void " ELEMENT ", outputs &out) {\n");
  emit_instrs(group, 0, group->instr_count, text);
  for (int i = 0; i < group->store_count; i++)
    td_text_printf(text, "    out.y%d.at[j] = v%d;\n", i, stores[i].value);
  td_text_printf(text,
                 "  }\n  TD_INLINE void store(const td_params &p, places::index at, "
                 "const outputs &out, int count) {\n");
  for (int i = 0; i < group->store_count; i++)
    td_text_printf(text, "    td_store_pack((%s *)p.stores[%d] + at, out.y%d, count);\n",
                   c_type(group->instrs[stores[i].value].dtype), i, i);
  td_text_printf(text, "  }\n");
}

static void emit_reduction(const td_group *group, const td_cuda_variant *variant, td_text *text) {
  const td_instr *reduce = &group->instrs[group->reduce_at];
  td_dtype dtype = td_cuda_folded_dtype(group);
  const char *type = c_type(dtype), *position = c_type(variant->position_dtype);
  bool picks = reduce->op->picks_index;

  td_text_printf(text, "  struct row {\n    TD_INLINE %s apply(%s a, %s b) { ", type, type, type);
  emit_scope(dtype, text);
  if (td_is_complex(dtype))
    td_text_printf(text, "return td_%s_%s(a, b);", reduce->op->combine->name, td_dtype_name(dtype));
  else
    td_text_printf(text, "return (T)(%s);", expression(reduce->op->combine, dtype));
  td_text_printf(text, " }\n  };\n");
  if (picks)
    td_text_printf(text, "  typedef td_best<%s, row, %s> partial;\n", type, position);
  else
    td_text_printf(text, "  typedef td_total<%s, row> partial;\n", type);

  td_text_printf(text, "  TD_INLINE partial " ELEMENT ", places::index position) {\n");
  if (variant->from_partials) {
    td_text_printf(text, "    return {in.x0.packs[u].at[j]%s",
                   picks ? ", in.x1.packs[u].at[j]" : "");
  } else {
    emit_instrs(group, 0, group->reduce_at, text);
    td_text_printf(text, "    return {v%d", reduce->args[0]);
    if (picks) td_text_printf(text, ", (%s)position", position);
  }

  int last = group->stores[0].value;
  td_text_printf(text,
                 "};\n  }\n  typedef %s result;\n  TD_INLINE result finish(const td_params &p, "
                 "%s reduced, bool exists, td_faults &faults) {\n",
                 c_type(group->instrs[last].dtype), c_type(reduce->dtype));
  emit_instrs(group, group->reduce_at, group->instr_count, text);
  td_text_printf(text, "    return v%d;\n  }\n", last);
}

static const char *template_name(const td_cuda_variant *variant) {
  if (variant->shape == TD_CUDA_ELEMENTWISE) return variant->tiled ? "tiles" : "elementwise";
  if (variant->shape == TD_CUDA_ROWS) return variant->long_rows ? "long_rows" : "rows";
  return "columns";
}

void td_cuda_emit(const td_group *group, const td_cuda_variant *variant, const char *name,
                  td_text *text) {
  bool has_complex = false;
  for (int i = 0; i < group->instr_count; i++) has_complex |= td_is_complex(group->instrs[i].dtype);
  if (has_complex) td_text_printf(text, "%s", td_cuda_complex_source);
  td_text_printf(text, "struct %s_code {\n", name);
  emit_inputs(variant, text);
  if (variant->shape == TD_CUDA_ELEMENTWISE)
    emit_elementwise(group, text);
  else
    emit_reduction(group, variant, text);
  /* Without __grid_constant__, each thread would copy the arguments in order to index them. */
  td_text_printf(text,
                 "};\nextern \"C\" __global__ void __launch_bounds__(TD_CUDA_THREADS) %s(\n"
                 "    const __grid_constant__ td_params p,\n"
                 "    const __grid_constant__ td_sources<%d> sources) {\n"
                 "  td_%s<%s_code>(p, sources.at);\n}\n",
                 name, TD_MAX(variant->load_count, 1), template_name(variant), name);
}
