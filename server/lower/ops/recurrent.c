/* RNN, GRU, LSTM and linear attention, with nodes of their own for each step in time. */
#include <math.h>
#include <strings.h>

#include "server/lower/ops/activations.h"

/* The value is the count of gates. */
typedef enum { RNN = 1, GRU = 3, LSTM = 4 } cell_kind;
enum { X, W, R, BIAS, LENGTHS, FIRST_H, FIRST_C, PEEPHOLES };
enum { MAX_ACTIVATIONS = 3 };

typedef struct {
  td_formula formula;
  double alpha, beta;
} activation;

/* One direction of a layer. */
typedef struct {
  cell_kind kind;
  int64_t size;
  bool backward;
  const activation *activations;
  td_symbol recurrence, recurrence_bias, peepholes; /* [size, gates * size], and two vectors. */
  td_symbol h, c;
} cell;

static size_t activations_of(cell_kind kind) { return kind == RNN ? 1 : kind == GRU ? 2 : 3; }

static double next_number(td_numbers *list, double absent) {
  if (!list->count) return absent;
  list->count--;
  return *list->items++;
}

/* Only the activations that have an alpha or a beta take one from the lists. */
static void read_activations(td_builder *b, cell_kind kind, size_t directions, activation *out) {
  static const struct {
    const char *name;
    int numbers;
  } known[] = {
      [TD_FORMULA_RELU] = {"Relu", 0},
      [TD_FORMULA_TANH] = {"Tanh", 0},
      [TD_FORMULA_SIGMOID] = {"Sigmoid", 0},
      [TD_FORMULA_AFFINE] = {"Affine", 2},
      [TD_FORMULA_LEAKY_RELU] = {"LeakyRelu", 1},
      [TD_FORMULA_THRESHOLDED_RELU] = {"ThresholdedRelu", 1},
      [TD_FORMULA_SCALED_TANH] = {"ScaledTanh", 2},
      [TD_FORMULA_HARD_SIGMOID] = {"HardSigmoid", 2},
      [TD_FORMULA_ELU] = {"Elu", 1},
      [TD_FORMULA_SOFTSIGN] = {"Softsign", 0},
      [TD_FORMULA_SOFTPLUS] = {"Softplus", 0},
  };
  size_t each = activations_of(kind), count = 0;
  const char *const *names = td_strings_attribute(b, "activations", &count);
  td_numbers alphas = td_floats_attribute(b, "activation_alpha");
  td_numbers betas = td_floats_attribute(b, "activation_beta");
  bool spelled_default = kind == RNN && count == 2; /* It has two, whatever the direction. */
  if (count && !spelled_default) td_expect_items(b, "activations", count, each * directions);
  for (size_t i = 0; i < each * directions && td_ok(b); i++) {
    const char *name = count ? names[i] : kind != RNN && i % each == 0 ? "Sigmoid" : "Tanh";
    size_t found = 0;
    while (found < TD_COUNTOF(known) && strcasecmp(name, known[found].name) != 0) found++;
    if (found == TD_COUNTOF(known)) {
      td_decline(b, "activation \"%.64s\" is not supported", name);
      return;
    }
    td_formula formula = out[i].formula = (td_formula)found;
    double beta = formula == TD_FORMULA_HARD_SIGMOID ? 0.5 : formula == TD_FORMULA_SCALED_TANH;
    if (known[found].numbers > 0) out[i].alpha = next_number(&alphas, td_default_alpha(formula));
    if (known[found].numbers > 1) out[i].beta = next_number(&betas, beta);
  }
}

static td_symbol activate(td_builder *b, const activation *f, td_symbol x) {
  return td_activate(b, f->formula, x, f->alpha, f->beta);
}

static td_symbol gate(td_builder *b, const cell *c, int which, td_symbol x) {
  if (td_has_attribute(b, "clip")) {
    double bound = td_float_attribute(b, "clip", 0);
    x = TD_APPLY(b, "clip", x, td_weak_float(b, -bound), td_weak_float(b, bound));
  }
  return activate(b, &c->activations[which], x);
}

/* The part of the last axis that belongs to gates [from, to). */
static td_symbol part(td_builder *b, const cell *c, td_symbol x, int from, int to) {
  return x ? td_slice(b, x, -1, from * c->size, to * c->size, 1) : TD_NO_SYMBOL;
}

static td_symbol recur(td_builder *b, const cell *c, td_symbol h, int from, int to) {
  return TD_APPLY(b, "matmul", h, part(b, c, c->recurrence, from, to),
                  part(b, c, c->recurrence_bias, from, to));
}

static td_symbol complement(td_builder *b, td_symbol x) {
  return TD_APPLY(b, "sub", td_weak_float(b, 1), x);
}

static td_symbol blend(td_builder *b, td_symbol u, td_symbol x, td_symbol v, td_symbol y) {
  return TD_APPLY(b, "add", TD_APPLY(b, "mul", u, x), TD_APPLY(b, "mul", v, y));
}

static void gru_step(td_builder *b, cell *c, td_symbol fed) {
  td_symbol both = TD_APPLY(b, "add", part(b, c, fed, 0, 2), recur(b, c, c->h, 0, 2));
  both = gate(b, c, 0, both);
  td_symbol update = part(b, c, both, 0, 1), reset = part(b, c, both, 1, 2);
  td_symbol recalled = td_int_attribute(b, "linear_before_reset", 0)
                           ? TD_APPLY(b, "mul", reset, recur(b, c, c->h, 2, 3))
                           : recur(b, c, TD_APPLY(b, "mul", reset, c->h), 2, 3);
  td_symbol fresh = gate(b, c, 1, TD_APPLY(b, "add", part(b, c, fed, 2, 3), recalled));
  c->h = blend(b, complement(b, update), fresh, update, c->h);
}

static td_symbol lstm_gate(td_builder *b, const cell *c, td_symbol sums, int index) {
  td_symbol x = part(b, c, sums, index, index + 1), peephole;
  if ((peephole = part(b, c, c->peepholes, index, index + 1)))
    x = TD_APPLY(b, "add", x, TD_APPLY(b, "mul", peephole, c->c));
  return gate(b, c, 0, x);
}

static void lstm_step(td_builder *b, cell *c, td_symbol fed) {
  enum { INPUT, OUTPUT, FORGET, CANDIDATE };
  td_symbol sums = TD_APPLY(b, "add", fed, recur(b, c, c->h, 0, LSTM));
  td_symbol input = lstm_gate(b, c, sums, INPUT);
  td_symbol forget =
      td_int_attribute(b, "input_forget", 0) ? complement(b, input) : lstm_gate(b, c, sums, FORGET);
  c->c = blend(b, forget, c->c, input, gate(b, c, 1, part(b, c, sums, CANDIDATE, LSTM)));
  c->h = TD_APPLY(b, "mul", lstm_gate(b, c, sums, OUTPUT), activate(b, &c->activations[2], c->c));
}

/* Joins what each step gave along a new axis. like has the type of one step's. */
static td_symbol stacked(td_builder *b, td_symbol *steps, int64_t count, int axis, td_symbol like) {
  if (count == 0) return td_slice(b, td_unsqueeze(b, like, axis), axis, 0, 0, 1);
  for (int64_t i = 0; i < count; i++) steps[i] = td_unsqueeze(b, steps[i], axis);
  return td_concat(b, steps, (size_t)count, axis);
}

/* fed is [time, batch, gates * size]. Past its length, a sequence gives zeros and keeps its state.
 */
static td_symbol run_cell(td_builder *b, cell *c, td_symbol fed, td_symbol lengths) {
  int64_t count = td_extent_of(b, fed, 0);
  td_symbol zero = td_weak_float(b, 0);
  td_symbol *steps = td_scratch(b, (size_t)count + 1, sizeof *steps);
  if (!steps) return TD_NO_SYMBOL;
  for (int64_t i = 0; i < count && td_ok(b); i++) {
    int64_t time = c->backward ? count - 1 - i : i;
    td_symbol x = td_pick(b, fed, 0, time), old_h = c->h, old_c = c->c;
    if (c->kind == RNN) c->h = gate(b, c, 0, TD_APPLY(b, "add", x, recur(b, c, c->h, 0, RNN)));
    if (c->kind == GRU) gru_step(b, c, x);
    if (c->kind == LSTM) lstm_step(b, c, x);
    steps[time] = c->h;
    if (!lengths) continue;
    td_symbol live = td_with_int(b, "greater", lengths, time);
    steps[time] = TD_APPLY(b, "where", live, c->h, zero);
    c->h = TD_APPLY(b, "where", live, c->h, old_h);
    if (c->kind == LSTM) c->c = TD_APPLY(b, "where", live, c->c, old_c);
  }
  return stacked(b, steps, count, 0, c->h);
}

/* As in ONNX Runtime, a sequence of no steps ends with zeros, whatever its first state. */
static td_symbol last_state(td_builder *b, td_symbol state, td_symbol lengths) {
  if (!lengths) return state;
  return TD_APPLY(b, "where", td_with_int(b, "greater", lengths, 0), state, td_weak_float(b, 0));
}

/* An input that has a row for each direction, as the row of one. */
static td_symbol row_of(td_builder *b, size_t input, const char *name, const td_shape *shape,
                        int64_t direction) {
  td_symbol x = input <= R ? td_input(b, input) : td_optional(b, input);
  if (!x) return TD_NO_SYMBOL;
  if ((input == FIRST_H || input == FIRST_C) && td_int_attribute(b, "layout", 0))
    x = td_move_axis(b, x, 1, 0);
  td_expect_like(b, x, name, shape);
  return td_pick(b, x, 0, direction);
}

static void layer(td_builder *b) {
  cell_kind kind = (cell_kind)td_row(b)->variant;
  int heading = TD_CHOICE(b, "direction", "forward", "reverse", "bidirectional");
  bool batch_first = td_int_attribute(b, "layout", 0);
  td_symbol x = td_input(b, X), lengths = td_optional(b, LENGTHS);
  td_expect_float(b, x, "X");
  td_expect_rank(b, x, "X", 3, 3);
  if (batch_first) x = td_move_axis(b, x, 1, 0);
  int64_t ways = heading == 2 ? 2 : 1, batch = td_extent_of(b, x, 1);
  int64_t size = td_int_attribute(b, "hidden_size", td_extent_of(b, td_input(b, R), -1));
  int64_t width = td_times(b, size, kind), biases = td_times(b, width, 2);
  if (lengths && TD_EXPECT_SHAPE(b, lengths, "sequence_lens", batch))
    lengths = td_unsqueeze(b, lengths, 1);
  activation activations[2 * MAX_ACTIVATIONS] = {0};
  read_activations(b, kind, (size_t)ways, activations);
  if (!td_can_unroll(b, td_extent_of(b, x, 0))) return;

  td_symbol all[2] = {0}, last_h[2] = {0}, last_c[2] = {0};
  td_shape state = {3, {ways, batch, size}};
  td_symbol zeros = td_full(b, td_dtype_of(b, x), &(td_shape){2, {batch, size}}, 0);
  for (int64_t way = 0; way < ways; way++) {
    td_symbol w = row_of(b, W, "W", &(td_shape){3, {ways, width, td_extent_of(b, x, 2)}}, way);
    td_symbol r = row_of(b, R, "R", &(td_shape){3, {ways, width, size}}, way);
    td_symbol bias = row_of(b, BIAS, "B", &(td_shape){2, {ways, biases}}, way);
    cell c = {kind,
              size,
              heading == 1 || way == 1,
              activations + way * activations_of(kind),
              .recurrence = TD_PERMUTE(b, r, 1, 0),
              .peepholes = row_of(b, PEEPHOLES, "P", &(td_shape){2, {ways, width - size}}, way),
              .h = row_of(b, FIRST_H, "initial_h", &state, way),
              .c = row_of(b, FIRST_C, "initial_c", &state, way)};
    if (!td_ok(b)) return;
    c.recurrence_bias = part(b, &c, bias, (int)kind, 2 * (int)kind);
    if (!c.h) c.h = zeros;
    if (!c.c) c.c = zeros;
    td_symbol fed =
        TD_APPLY(b, "matmul", x, TD_PERMUTE(b, w, 1, 0), part(b, &c, bias, 0, (int)kind));
    all[way] = run_cell(b, &c, fed, lengths);
    last_h[way] = last_state(b, c.h, lengths);
    last_c[way] = last_state(b, c.c, lengths);
  }
  td_symbol y = stacked(b, all, ways, 1, TD_NO_SYMBOL);
  td_output(b, 0, batch_first ? td_move_axis(b, y, 2, 0) : y);
  td_output(b, 1, stacked(b, last_h, ways, batch_first, TD_NO_SYMBOL));
  if (kind == LSTM) td_output(b, 2, stacked(b, last_c, ways, batch_first, TD_NO_SYMBOL));
}

/* [B, T, heads * width] as [B, T, heads, 1, width], in f32. */
static td_symbol by_head(td_builder *b, size_t input, const char *name, int64_t heads) {
  td_symbol x = td_input(b, input), query = td_input(b, 0);
  int64_t batch = td_extent_of(b, query, 0), count = td_extent_of(b, query, 1);
  int64_t width = td_extent_of(b, x, -1) / heads;
  TD_EXPECT_SHAPE(b, x, name, batch, count, heads * width);
  return TD_RESHAPE(b, td_to_working(b, x), batch, count, heads, 1, width);
}

static void linear_attention(td_builder *b) {
  enum { GATED_DELTA, GATED, DELTA, LINEAR };
  int rule = TD_CHOICE(b, "update_rule", "gated_delta", "gated", "delta", "linear");
  int64_t q_heads = td_int_attribute(b, "q_num_heads", 0);
  int64_t k_heads = td_int_attribute(b, "kv_num_heads", 0);
  int64_t v_heads = td_int_attribute(b, "v_num_heads", 0), heads = v_heads ? v_heads : k_heads;
  if (k_heads < 1 || q_heads < 1 || heads < 1 || q_heads % k_heads || heads % k_heads ||
      (v_heads && q_heads != k_heads)) {
    td_reject(b, "q_num_heads, kv_num_heads and v_num_heads do not fit each other");
    return;
  }
  td_symbol past = td_optional(b, 3), decay = td_optional(b, 4), beta = td_optional(b, 5);
  if (!decay != (rule >= DELTA) || !beta != (rule == GATED || rule == LINEAR))
    td_reject(b, "decay and beta must be given just where update_rule uses them");
  td_expect_float(b, td_input(b, 0), "query");
  td_symbol q = td_repeat(b, by_head(b, 0, "query", q_heads), 2, heads / k_heads);
  td_symbol k = td_repeat(b, by_head(b, 1, "key", k_heads), 2, heads / k_heads);
  td_symbol v = by_head(b, 2, "value", heads);
  int64_t batch = td_extent_of(b, v, 0), count = td_extent_of(b, v, 1);
  int64_t depth = td_extent_of(b, k, 4), width = td_extent_of(b, v, 4);
  q = TD_RESHAPE(b, q, batch, count, heads, q_heads / k_heads, depth);
  if (decay) decay = td_move_axis(b, TD_APPLY(b, "exp", by_head(b, 4, "decay", heads)), 4, 3);
  if (beta) beta = by_head(b, 5, "beta", td_extent_of(b, beta, -1) == 1 ? 1 : heads);
  if (beta && td_extent_of(b, beta, 4) != 1) td_reject(b, "beta must have one rate for each head");
  td_shape shape = {4, {batch, heads, depth, width}};
  if (past) td_expect_like(b, past, "past_state", &shape);
  td_symbol state = past ? td_to_working(b, past) : td_full(b, td_dtype_of(b, v), &shape, 0);
  if (!td_can_unroll(b, count)) return;
  td_symbol *states = td_scratch(b, (size_t)count + 1, sizeof *states);
  td_symbol *reads = td_scratch(b, (size_t)count + 1, sizeof *reads);
  if (!states || !reads) return;

  for (int64_t t = 0; t < count && td_ok(b); t++) {
    td_symbol key = td_pick(b, k, 1, t), news = td_pick(b, v, 1, t);
    if (decay) state = TD_APPLY(b, "mul", state, td_pick(b, decay, 1, t));
    if (beta)
      news = TD_APPLY(b, "mul", td_pick(b, beta, 1, t),
                      TD_APPLY(b, "sub", news, TD_APPLY(b, "matmul", key, state)));
    state = TD_APPLY(b, "add", state, TD_APPLY(b, "mul", td_move_axis(b, key, 3, 2), news));
    states[t] = state;
    reads[t] = TD_APPLY(b, "matmul", td_pick(b, q, 1, t), state);
  }
  double scale = td_float_attribute(b, "scale", 0);
  td_symbol y = td_with_float(b, "mul", stacked(b, reads, count, 1, state),
                              scale != 0 ? scale : 1 / sqrt((double)depth));
  td_output_as_input(b, 0,
                     TD_RESHAPE(b, y, batch, count, td_times(b, TD_MAX(q_heads, heads), width)));
  td_dtype kept = td_dtype_of(b, past ? past : td_input(b, 0));
  td_output(b, 1, td_cast(b, state, kept));
  if (td_has_output(b, 2)) td_output(b, 2, td_cast(b, stacked(b, states, count, 1, state), kept));
}

#define LAYER "activation_alpha activation_beta activations clip direction hidden_size layout"

const td_translation td_translations_recurrent[] = {
    {"RNN", layer, LAYER, .variant = RNN},
    {"GRU", layer, LAYER " linear_before_reset", .variant = GRU},
    {"LSTM", layer, LAYER " input_forget", .variant = LSTM},
    /* chunk_size is a hint that changes no result. */
    {"LinearAttention", linear_attention,
     .attributes = "chunk_size kv_num_heads q_num_heads scale update_rule v_num_heads"},
    {0},
};
