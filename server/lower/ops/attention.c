/* Attention, and rotary position embeddings. */
#include <inttypes.h>
#include <math.h>

#include "server/lower/helpers.h"

enum { Q, K, V, MASK, PAST_KEY, PAST_VALUE, LENGTHS };
enum { PRODUCT, CAPPED, MASKED, PROBABILITIES }; /* What the last output shows. */

/* Gives [B, H, S, D], from that or from [B, S, H * D]. */
static td_symbol split_heads(td_builder *b, td_symbol x, const char *name, const char *attribute) {
  td_expect_float(b, x, name);
  if (!td_expect_rank(b, x, name, 3, 4) || td_rank_of(b, x) == 4) return x;
  const int64_t *e = td_shape_of(b, x)->extents;
  int64_t heads = td_int_attribute(b, attribute, 0);
  if (heads > 0 && e[2] % heads == 0)
    return TD_PERMUTE(b, TD_RESHAPE(b, x, e[0], e[1], heads, e[2] / heads), 0, 2, 1, 3);
  td_reject(b, "%s must be given, and divide the %" PRId64 " columns of %s", attribute, e[2], name);
  return TD_NO_SYMBOL;
}

/* Gives x the form in which the first input came. */
static td_symbol join_heads(td_builder *b, td_symbol x) {
  if (td_rank_of(b, td_input(b, 0)) == 4) return x;
  const int64_t *e = td_shape_of(b, x)->extents;
  return TD_RESHAPE(b, TD_PERMUTE(b, x, 0, 2, 1, 3), e[0], e[2], e[1] * e[3]);
}

static td_symbol with_past(td_builder *b, size_t input, const char *name) {
  td_symbol parts[] = {td_optional(b, input + PAST_KEY - K),
                       split_heads(b, td_input(b, input), name, "kv_num_heads")};
  td_symbol whole = parts[0] ? td_concat(b, parts, 2, 2) : parts[1];
  td_output(b, input, whole);
  return whole;
}

static bool is_bool(const td_builder *b, td_symbol x) { return td_dtype_of(b, x) == TD_BOOL; }

/* Hides the keys that are not seen, in a mask of either kind or none, or in scores. */
static td_symbol restrict_to(td_builder *b, td_symbol mask, td_symbol seen) {
  if (!mask) return seen;
  if (is_bool(b, mask)) return TD_APPLY(b, "logical_and", mask, seen);
  return TD_APPLY(b, "where", seen, mask, td_weak_float(b, -INFINITY));
}

/* A mask that is short hides the remaining keys. */
static td_symbol given_mask(td_builder *b, td_symbol q, int64_t keys) {
  td_symbol mask = td_optional(b, MASK);
  if (!mask) return TD_NO_SYMBOL;
  if (!is_bool(b, mask)) mask = td_cast(b, mask, td_dtype_of(b, q));
  int64_t before[TD_MAX_RANK] = {0}, after[TD_MAX_RANK] = {0};
  int last = td_rank_of(b, mask) - 1;
  if (last < 0 || td_opset(b) < 24) return mask;
  after[last] = TD_MAX(keys - td_extent_of(b, mask, last), 0);
  return td_pad(b, mask, before, after, "constant",
                is_bool(b, mask) ? TD_NO_SYMBOL : td_weak_float(b, -INFINITY));
}

static td_symbol whole_mask(td_builder *b, td_symbol q, td_symbol k, bool causal) {
  int64_t queries = td_extent_of(b, q, 2), keys = td_extent_of(b, k, 2);
  int64_t left = td_int_attribute(b, "left_window_size", -1);
  int64_t right = td_int_attribute(b, "right_window_size", -1);
  if (left < -1 || right < -1) td_reject(b, "a window's size must be -1 or more");
  if (causal) right = 0;
  td_symbol mask = given_mask(b, q, keys), lengths = td_optional(b, LENGTHS);
  td_symbol past = td_optional(b, PAST_KEY);
  td_symbol offset = td_weak_int(b, past ? td_extent_of(b, past, 2) : 0);
  if (lengths) {
    if (past) td_reject(b, "it has both nonpad_kv_seqlen and a past");
    TD_EXPECT_SHAPE(b, lengths, "nonpad_kv_seqlen", td_extent_of(b, q, 0));
    lengths = td_along(b, lengths, 0, 4);
    offset = td_with_int(b, "sub", lengths, queries);
    mask = restrict_to(b, mask, TD_APPLY(b, "less", td_iota(b, keys), lengths));
  }
  if (left < 0 && right < 0) return mask;
  td_symbol own = TD_APPLY(b, "add", td_unsqueeze(b, td_iota(b, queries), 1), offset);
  td_symbol ahead = TD_APPLY(b, "sub", td_iota(b, keys), own);
  if (left >= 0) mask = restrict_to(b, mask, td_with_int(b, "greater_equal", ahead, -left));
  if (right >= 0) mask = restrict_to(b, mask, td_with_int(b, "less_equal", ahead, right));
  return mask;
}

static td_symbol repeat_heads(td_builder *b, td_symbol x, int64_t heads) {
  return td_repeat(b, x, 1, heads / TD_MAX(td_extent_of(b, x, 1), 1));
}

/* For what the registry's op cannot do or show. */
static td_symbol attend_in_steps(td_builder *b, const td_symbol given[4], double scale) {
  td_symbol stages[4], mask = given[MASK];
  int64_t heads = td_extent_of(b, given[Q], 1),
          shown = td_int_attribute(b, "qk_matmul_output_mode", 0);
  double cap = td_float_attribute(b, "softcap", 0);
  td_symbol keys = TD_PERMUTE(b, repeat_heads(b, given[K], heads), 0, 1, 3, 2);
  td_symbol x = TD_APPLY(b, "matmul", td_to_working(b, given[Q]), keys);
  x = stages[PRODUCT] = td_with_float(b, "mul", x, scale);
  if (cap > 0)
    x = td_with_float(b, "mul", TD_APPLY(b, "tanh", td_with_float(b, "div", x, cap)), cap);
  stages[CAPPED] = x;
  if (mask) x = is_bool(b, mask) ? restrict_to(b, x, mask) : TD_APPLY(b, "add", x, mask);
  td_expect_like(b, stages[MASKED] = x, "the masked scores", td_shape_of(b, stages[PRODUCT]));
  if (td_dtype_attribute(b, "softmax_precision", TD_F32) == TD_F64) x = td_cast(b, x, TD_F64);
  td_symbol hidden =
      td_reduce_over(b, "all", td_with_float(b, "equal", x, -INFINITY), 1u << 3, true);
  x = TD_APPLY(b, "where", hidden, td_weak_float(b, 0), TD_APPLY(b, "softmax", x));
  stages[PROBABILITIES] = x = td_cast(b, x, td_dtype_of(b, stages[PRODUCT]));
  if (shown < PRODUCT || shown > PROBABILITIES)
    td_reject(b, "qk_matmul_output_mode must be from 0 to 3");
  else
    td_output(b, 3, td_cast(b, stages[shown], td_dtype_of(b, given[Q])));
  return TD_APPLY(b, "matmul", x, repeat_heads(b, given[V], heads));
}

static void attention(td_builder *b) {
  td_symbol given[4] = {split_heads(b, td_input(b, Q), "Q", "q_num_heads"), with_past(b, K, "K"),
                        with_past(b, V, "V")};
  if (!td_optional(b, PAST_KEY) != !td_optional(b, PAST_VALUE))
    td_reject(b, "past_key and past_value must be given together");
  bool in_steps = td_has_output(b, 3) || td_float_attribute(b, "softcap", 0) > 0 ||
                  td_dtype_attribute(b, "softmax_precision", TD_F32) == TD_F64;
  bool causal = td_int_attribute(b, "is_causal", 0);
  bool by_flag = causal && !in_steps && !td_optional(b, PAST_KEY) && !td_optional(b, LENGTHS);
  given[MASK] = whole_mask(b, given[Q], given[K], causal && !by_flag);
  double depth = (double)td_extent_of(b, given[Q], 3);
  double scale = td_float_attribute(b, "scale", 1 / sqrt(fmax(depth, 1)));
  td_symbol y =
      in_steps ? attend_in_steps(b, given, scale)
               : td_apply(b, "attention", given, 4,
                          TD_ATTRS(td_float_attr("scale", scale), td_bool_attr("causal", by_flag)));
  td_output(b, 0, join_heads(b, td_cast(b, y, td_dtype_of(b, given[Q]))));
}

/* Gives [B, 1, S, half]. */
static td_symbol angles(td_builder *b, size_t input, const char *name, int64_t half) {
  td_symbol table = td_input(b, input), positions = td_optional(b, 3);
  if (positions) table = td_take(b, table, td_never_negative(b, positions), 0);
  td_expect_rank(b, table, name, 3, 3);
  if (td_extent_of(b, table, 2) != half)
    td_reject(b, "%s must have %" PRId64 " columns", name, half);
  return td_unsqueeze(b, table, 1);
}

static void rotary_embedding(td_builder *b) {
  td_symbol x = split_heads(b, td_input(b, 0), "X", "num_heads");
  int64_t depth = td_extent_of(b, x, 3), turned = td_int_attribute(b, "rotary_embedding_dim", 0);
  if (!turned) turned = depth;
  if (turned < 0 || turned > depth || turned % 2)
    td_reject(b, "the rotated extent must be even, and at most %" PRId64, depth);
  bool pairs = td_int_attribute(b, "interleaved", 0);
  int64_t half = turned / 2;
  td_symbol cosine = angles(b, 1, "cos_cache", half), sine = angles(b, 2, "sin_cache", half);
  td_symbol real = td_to_working(b, td_slice(b, x, 3, 0, pairs ? turned : half, 1 + pairs));
  td_symbol imaginary = td_to_working(b, td_slice(b, x, 3, pairs ? 1 : half, turned, 1 + pairs));
  td_symbol parts[] = {
      TD_APPLY(b, "sub", TD_APPLY(b, "mul", cosine, real), TD_APPLY(b, "mul", sine, imaginary)),
      TD_APPLY(b, "add", TD_APPLY(b, "mul", sine, real), TD_APPLY(b, "mul", cosine, imaginary))};
  for (size_t i = 0; i < 2; i++)
    parts[i] = td_unsqueeze(b, td_cast(b, parts[i], td_dtype_of(b, x)), 3 + pairs);
  td_shape shape = *td_shape_of(b, x);
  shape.extents[3] = turned;
  parts[0] = td_reshape_to(b, td_concat(b, parts, 2, 3 + pairs), &shape);
  parts[1] = td_slice(b, x, 3, turned, depth, 1);
  td_output(b, 0, join_heads(b, td_concat(b, parts, turned < depth ? 2 : 1, 3)));
}

const td_translation td_translations_attention[] = {
    {"Attention", attention,
     .attributes = "is_causal kv_num_heads left_window_size q_num_heads qk_matmul_output_mode "
                   "right_window_size scale softcap softmax_precision"},
    {"RotaryEmbedding", rotary_embedding,
     .attributes = "interleaved num_heads rotary_embedding_dim"},
    {0},
};
