/* Matrix products and convolutions by tiles, for where no library serves, and what follows a
 * library's product. */

/* The steps of the recipes in ops.def. An integer has only relu. */
template <typename Type, typename T = typename Type::wide>
TD_INLINE T td_activate(typename Type::sum total, int activation) {
  if constexpr (Type::is_float) {
    const T a = total;
    if (!activation) return a;
    if (activation == TD_CUDA_RELU) return a <= 0 ? (T)0 : a;
    if (activation == TD_CUDA_GELU_ERF)
      return TD_FLOAT(td_normal_gate, a, td_exponential(a * a * (T)-0.5));
    const T power =
        activation == TD_CUDA_GELU ? TD_FLOAT(td_gelu_power, a) : TD_FLOAT(td_silu_power, a);
    return TD_FLOAT(td_logistic_gate, a, td_exponential(power));
  } else {
    const T a = Type::widen(Type::narrow((T)total));
    return activation && a < 0 ? 0 : a;
  }
}

enum { TD_TILE_SHARE = TD_PRODUCT_TILE * TD_PRODUCT_STEP / TD_CUDA_THREADS };

/* The lines (rows of a, or columns of b) that a tile needs, by the terms of one step. Each thread
 * fetches its share, so that neighbours read neighbours. */
template <typename Type>
struct td_strip {
  typedef typename Type::sum sum;
  typedef td_pack<sum, 4> storage[TD_PRODUCT_STEP][TD_PRODUCT_TILE / 4 + 1];

  bool by_terms;
  sum share[TD_TILE_SHARE];

  TD_METHOD int line(int u) const {
    const int slot = u * TD_CUDA_THREADS + threadIdx.x;
    return by_terms ? slot / TD_PRODUCT_STEP : slot % TD_PRODUCT_TILE;
  }

  TD_METHOD int term(int u) const {
    const int slot = u * TD_CUDA_THREADS + threadIdx.x;
    return by_terms ? slot % TD_PRODUCT_STEP : slot / TD_PRODUCT_TILE;
  }

  TD_METHOD void fetch(const void *data, int64_t offset, int64_t line_stride, int64_t term_stride,
                       int64_t lines, int64_t terms) {
    TD_UNROLL for (int u = 0; u < TD_TILE_SHARE; u++) {
      share[u] = line(u) < lines && term(u) < terms
                     ? (sum)Type::at(data, offset + line(u) * line_stride + term(u) * term_stride)
                     : 0;
    }
  }

  TD_METHOD void deposit(storage &to) const {
    TD_UNROLL for (int u = 0; u < TD_TILE_SHARE; u++) {
      to[term(u)][line(u) / 4].at[line(u) % 4] = share[u];
    }
  }
};

/* A strip of the matrix whose rows are a convolution's windows. It goes by terms. places are the
 * offsets of the corners, which wrap if those are in the padding. */
template <typename Type>
TD_INLINE void td_fetch_windows(const void *data, const td_window_params &w, int64_t offset,
                                const uint64_t (&places)[TD_TILE_SHARE],
                                const int64_t (&corners)[TD_TILE_SHARE][3], int64_t rows,
                                uint64_t first_term, uint64_t end, td_strip<Type> &strip) {
  uint64_t rest = first_term + strip.term(0);
  const bool exists = rest < end;
  offset += td_peel(rest, w.channels);
  uint64_t tap[3];
  TD_UNROLL for (int i = 2; i > 0; i--) tap[i] = td_peel(rest, w.taps[i]) * w.dilations[i];
  tap[0] = rest * w.dilations[0];
  const uint64_t from_corner = ((tap[0] * w.in[1] + tap[1]) * w.in[2] + tap[2]) * w.pitch + offset;
  TD_UNROLL for (int u = 0; u < TD_TILE_SHARE; u++) {
    bool inside = exists && strip.line(u) < rows;
    TD_UNROLL for (int i = 0; i < 3; i++) inside &= corners[u][i] + tap[i] < (uint64_t)w.in[i];
    strip.share[u] = inside ? Type::at(data, places[u] + from_corner) : 0;
  }
}

/* Each thread has 4 by 4 sums of the tile. */
template <typename Type, bool Convolves>
TD_INLINE void td_product(const td_routine_io &io, const td_product_params &p) {
  typedef typename Type::sum sum;
  __shared__ typename td_strip<Type>::storage a_tile, b_tile;

  uint64_t batch = td_block(io);
  const int64_t first_column = td_peel(batch, p.across) * TD_PRODUCT_TILE;
  const int64_t first_row = td_peel(batch, p.down) * TD_PRODUCT_TILE;
  const uint64_t part = td_peel(batch, p.parts);
  const uint64_t end = td_smaller((part + 1) * p.part_terms, p.terms);
  const int64_t rows = p.rows - first_row, columns = p.columns - first_column;
  int64_t offsets[3] = {};
  td_locate(p.batch, batch, offsets);

  td_strip<Type> a = {Convolves || p.a_term == 1}, b = {p.b_term == 1};
  uint64_t places[TD_TILE_SHARE];
  int64_t corners[TD_TILE_SHARE][3];
  if constexpr (Convolves) {
    TD_UNROLL for (int u = 0; u < TD_TILE_SHARE; u++) {
      places[u] = td_place_window(p.window, first_row + a.line(u), corners[u]);
      TD_UNROLL for (int i = 0; i < 3; i++) places[u] = places[u] * p.window.in[i] + corners[u][i];
      places[u] *= p.window.pitch;
    }
  }

  const auto fetch = [&](uint64_t term) {
    if constexpr (Convolves)
      td_fetch_windows(io.operands[0], p.window, offsets[0], places, corners, rows, term, end, a);
    else
      a.fetch(io.operands[0], offsets[0] + first_row * p.a_row + term * p.a_term, p.a_row, p.a_term,
              rows, end - term);
    b.fetch(io.operands[1], offsets[1] + first_column * p.b_column + term * p.b_term, p.b_column,
            p.b_term, columns, end - term);
  };

  /* The next step's loads are in flight while this one is summed. */
  const int down = threadIdx.x / 16, across = threadIdx.x % 16;
  sum sums[16] = {};
  fetch(part * p.part_terms);
  TD_ROLLED for (uint64_t term = part * p.part_terms; term < end; term += TD_PRODUCT_STEP) {
    __syncthreads();
    a.deposit(a_tile);
    b.deposit(b_tile);
    __syncthreads();
    if (term + TD_PRODUCT_STEP < end) fetch(term + TD_PRODUCT_STEP);
    if (down * 4 >= rows || across * 4 >= columns) continue;
    _Pragma("unroll 8") for (int k = 0; k < TD_PRODUCT_STEP; k++) {
      const td_pack<sum, 4> left = a_tile[k][down], right = b_tile[k][across];
      TD_UNROLL for (int i = 0; i < 16; i++) {
        sums[i] = td_mad(left.at[i / 4], right.at[i % 4], sums[i]);
      }
    }
  }

  const uint64_t corner = offsets[2] + (first_row + down * 4) * p.pitch + first_column + across * 4;
  const auto exists = [&](int i) {
    return down * 4 + i / 4 < rows && across * 4 + i % 4 < columns;
  };
  const auto place = [&](int i) { return corner + i / 4 * p.pitch + i % 4; };
  if (p.parts.count > 1) {
    sum *to = (sum *)io.scratch + part * p.count;
    const bool is_whole = (p.pitch | p.columns) % 4 == 0;
    TD_UNROLL for (int i = 0; i < 16; i++) {
      if (exists(i) && !is_whole) td_store(to + place(i), sums[i]);
      if (exists(i) && is_whole && i % 4 == 0)
        td_store((td_pack<sum, 4> *)(to + place(i)),
                 td_pack<sum, 4>{{sums[i], sums[i | 1], sums[i | 2], sums[i | 3]}});
    }
    return;
  }
  const uint64_t bias_at = batch * p.bias_step + first_column + across * 4;
  TD_UNROLL for (int i = 0; i < 16; i++) {
    const sum bias =
        io.operands[2] && exists(i) ? (sum)Type::at(io.operands[2], bias_at + i % 4) : 0;
    const sum residual = io.operands[3] && exists(i) ? (sum)Type::at(io.operands[3], place(i)) : 0;
    sums[i] = sums[i] + bias + residual;
  }

  /* The sums move up in turn, which keeps them in registers with one copy of the activations. */
  TD_ROLLED for (int i = 0; i < 16; i++) {
    sum total = sums[0];
    TD_UNROLL for (int j = 0; j < 15; j++) sums[j] = sums[j + 1];
    if (exists(i)) Type::put(io.result, place(i), td_activate<Type>(total, p.activation));
  }
}

/* Adds up a product's parts or reads its result, and applies what is left. A thread has a pack. */
template <typename Type>
TD_INLINE void td_finish(const td_routine_io &io, const td_finish_params &p) {
  typedef typename Type::sum sum;
  constexpr int lanes = Type::lanes;
  const uint64_t first = td_thread(io) * lanes;
  if (first >= p.count) return;
  const int count = td_smaller<uint64_t>(p.count - first, lanes);

  typename Type::wide values[lanes] = {}, bias[lanes], residual[lanes];
  const bool has_bias = p.adds && io.operands[2], has_residual = p.adds && io.operands[3];
  if (!p.parts) td_read_packs<Type>(io.result, first, 0, 0, count, p.aligned, values);
  if (has_residual) td_read_packs<Type>(io.operands[3], first, 0, 0, count, p.aligned, residual);
  if (has_bias) {
    uint64_t rest = first, column = td_peel(rest, p.pitch);
    if (p.aligned) {
      td_read_packs<Type>(io.operands[2], column, 0, 0, count, true, bias);
    } else {
      TD_UNROLL for (int j = 0; j < lanes; j++) {
        bias[j] = Type::at(io.operands[2], column);
        column = column + 1 == p.pitch.count ? 0 : column + 1;
      }
    }
  }

  sum totals[lanes];
  TD_UNROLL for (int j = 0; j < lanes; j++) totals[j] = (sum)values[j];
  const sum *parts = (const sum *)io.scratch + first;
  if (p.aligned) {
    constexpr int each = TD_CUDA_VECTOR_BYTES / sizeof(sum);
    _Pragma("unroll 8") for (uint64_t part = 0; part < p.parts; part++) {
      TD_UNROLL for (int j = 0; j < lanes; j += each) {
        const auto pack = td_load((const td_pack<sum, each> *)(parts + part * p.count + j));
        TD_UNROLL for (int i = 0; i < each; i++) totals[j + i] += pack.at[i];
      }
    }
  } else {
    TD_ROLLED for (uint64_t part = 0; part < p.parts; part++) {
      TD_UNROLL for (int j = 0; j < lanes; j++) {
        if (j < count) totals[j] += td_load(parts + part * p.count + j);
      }
    }
  }
  TD_UNROLL for (int j = 0; j < lanes; j++) {
    if (has_bias) totals[j] += (sum)bias[j];
    if (has_residual) totals[j] += (sum)residual[j];
    values[j] = td_activate<Type>(totals[j], p.activation);
  }
  td_write_pack<Type>(io.result, first, count, p.aligned, values);
}
