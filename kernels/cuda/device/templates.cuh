/* The shapes of kernel. Code is the struct that emit.c writes for a group.
 *
 * Every reduction folds the same tree, whatever the template, the pack size and the number of
 * passes: element 0 with 1 and 2 with 3, then those results in pairs, and so on, where a result
 * without a right-hand partner moves up as it is. So the bits of a float sum depend on the count
 * alone, its error grows with log n, and the left operand always holds the earlier elements. */

/* Computes the packs that begin at first, which exists, and at each step after it. */
template <typename Code, typename Index>
TD_INLINE void td_map(const td_params &p, const td_source *sources, Index first, Index step) {
  typedef typename Code::places places;
  constexpr int lanes = places::lanes, depth = places::depth;
  const Index count = p.count[TD_MINOR];

  places at;
  bool exists[depth];
  TD_UNROLL for (int u = 0; u < depth; u++) {
    Index place = first + u * step;
    exists[u] = place < count;
    at.set(u, 0, exists[u] ? place : first, count);
  }
  typename Code::inputs in;
  Code::fetch(sources, at, in);
  td_faults faults;
  TD_UNROLL for (int u = 0; u < depth; u++) {
    typename Code::outputs out;
    TD_UNROLL for (int j = 0; j < lanes; j++) {
      Code::element(p, in, u, j, j < at.count[u], faults, out);
    }
    Code::store(p, at.minor[u], out, exists[u] ? at.count[u] : 0);
  }
  faults.report(p);
}

TD_INLINE uint32_t td_block(const td_params &p) { return p.first_block + blockIdx.x; }

template <typename Code>
TD_INLINE void td_elementwise(const td_params &p, const td_source *sources) {
  typedef typename Code::places::index index;
  constexpr int lanes = Code::places::lanes, depth = Code::places::depth;
  const index first = ((index)td_block(p) * (TD_CUDA_THREADS * depth) + threadIdx.x) * lanes;
  if (first < (index)p.count[TD_MINOR])
    td_map<Code, index>(p, sources, first, TD_CUDA_THREADS * lanes);
}

/* The same for an operand whose neighbours in memory lie down the result's columns. A thread takes
 * one pack down depth rows, and a warp is 8 packs wide and 4 threads high. So it uses whole sectors
 * in both directions, and the cache does the transposing. */
template <typename Code>
TD_INLINE void td_tiles(const td_params &p, const td_source *sources) {
  typedef typename Code::places::index index;
  constexpr int lanes = Code::places::lanes, depth = Code::places::depth;
  const uint32_t down = td_divide(td_block(p), p.across_magic, p.across_shift);
  const uint32_t across = td_block(p) - down * p.across, id = threadIdx.x;
  const index column = ((index)across * TD_CUDA_TILE + id % 8 + id / 32 % 2 * 8) * lanes;
  const index row = ((index)down * TD_CUDA_TILE + id / 8 % 4 + id / 64 * 4) * depth;
  const index columns = p.tiled_columns;
  if (column < columns && row < (index)p.tiled_rows)
    td_map<Code, index>(p, sources, row * columns + column, columns);
}

/* The result so far of a reduction that gives a value. Row::apply combines two. */
template <typename T, typename Row>
struct td_total {
  T value;

  TD_METHOD void absorb(const td_total &right) { value = Row::apply(value, right.value); }
  TD_METHOD T result() const { return value; }

  template <int N>
  TD_INLINE void save(const td_params &p, uint64_t at, const td_total *all, int count) {
    td_pack<T, N> values;
    TD_UNROLL for (int j = 0; j < N; j++) values.at[j] = all[j].value;
    td_store_pack((T *)p.partial_values + at, values, count);
  }
};

/* The same for one that gives a position. */
template <typename T, typename Row, typename Position>
struct alignas(2 * (sizeof(T) > sizeof(Position) ? sizeof(T) : sizeof(Position))) td_best {
  T value;
  Position position;

  TD_METHOD void absorb(const td_best &right) {
    const bool prefers_larger = Row::apply((T)0, (T)1) == (T)1;
    bool stays = (value != value) | (prefers_larger ? right.value <= value : right.value >= value);
    value = stays ? +value : +right.value;
    position = stays ? +position : +right.position;
  }
  TD_METHOD int64_t result() const { return (int64_t)position; }

  template <int N>
  TD_INLINE void save(const td_params &p, uint64_t at, const td_best *all, int count) {
    td_pack<T, N> values;
    td_pack<Position, N> positions;
    TD_UNROLL for (int j = 0; j < N; j++) {
      values.at[j] = all[j].value;
      positions.at[j] = all[j].position;
    }
    td_store_pack((T *)p.partial_values + at, values, count);
    td_store_pack((Position *)p.partial_positions + at, positions, count);
  }
};

/* Every lane of the warp must call. A type narrower than a word goes as an int. */
template <typename T>
TD_INLINE T td_from_lane_above(T value, int distance) {
  return (T)__shfl_down_sync(0xffffffffu, +value, distance);
}

template <typename T, typename Row>
TD_INLINE td_total<T, Row> td_from_lane_above(td_total<T, Row> total, int distance) {
  return {td_from_lane_above(total.value, distance)};
}

template <typename T, typename Row, typename Position>
TD_INLINE td_best<T, Row, Position> td_from_lane_above(td_best<T, Row, Position> best,
                                                       int distance) {
  return {td_from_lane_above(best.value, distance), td_from_lane_above(best.position, distance)};
}

/* Folds the first count of N neighbours. */
template <int N, typename Partial>
TD_INLINE Partial td_fold(const Partial *all, int count) {
  if constexpr (N == 1) {
    return all[0];
  } else {
    Partial left = td_fold<N / 2>(all, count);
    Partial right = td_fold<N / 2>(all + N / 2, count - N / 2);
    if (count > N / 2) left.absorb(right);
    return left;
  }
}

/* How many of count elements lie at first and after it, up to a bound past any block's share. */
template <typename Index>
TD_INLINE int td_remaining(Index first, Index count) {
  return first >= count ? 0 : count - first < (1 << 20) ? (int)(count - first) : 1 << 20;
}

/* Folds across the threads whose numbers differ only in the bits from low up to below end, into
 * the first of them. Each stands for unit elements, and remaining counts from this thread's first.
 * The whole block must call. A thread writes only its own entry of shared, and only once. */
template <int N, typename Partial, int Room>
TD_INLINE void td_fold_threads(Partial (&mine)[N], td_pack<Partial, Room> *shared, int low, int end,
                               int unit, int remaining) {
  int distance = low;
  _Pragma("unroll 1") for (; distance < end && distance < 32; distance *= 2, unit *= 2) {
    TD_UNROLL for (int j = 0; j < N; j++) {
      Partial right = td_from_lane_above(mine[j], distance);
      if (unit < remaining) mine[j].absorb(right);
    }
  }
  _Pragma("unroll 1") for (; distance < end; distance *= 2, unit *= 2) {
    int place = threadIdx.x & (2 * distance - low);
    if (place == distance) {
      TD_UNROLL for (int j = 0; j < N; j++) shared[threadIdx.x].at[j] = mine[j];
    }
    __syncthreads();
    if (place == 0 && unit < remaining) {
      TD_UNROLL for (int j = 0; j < N; j++) mine[j].absorb(shared[threadIdx.x + distance].at[j]);
    }
  }
}

/* Hands the first count of N neighbouring results to the next pass, or finishes them. */
template <typename Code, int N>
TD_INLINE void td_deliver(const td_params &p, uint64_t partial_at, uint64_t result_at,
                          const typename Code::partial *all, int count, td_faults &faults) {
  if (p.partial_values) return Code::partial::template save<N>(p, partial_at, all, count);
  td_pack<typename Code::result, N> results;
  TD_UNROLL for (int j = 0; j < N; j++) {
    results.at[j] = Code::finish(p, all[j].result(), j < count, faults);
  }
  td_store_pack((typename Code::result *)p.stores[0] + result_at, results, count);
}

/* Reduces along the minor side. A block has a slot for each pack that its threads read, and gives
 * a row 2^width_shift of them: one, or depth at least. A longer row takes several blocks. Long says
 * that a row has all the slots, which saves most of the work on indices. */
template <typename Code, bool Long = false>
TD_INLINE void td_rows(const td_params &p, const td_source *sources) {
  typedef typename Code::places places;
  typedef typename Code::partial partial;
  typedef typename places::index index;
  constexpr int lanes = places::lanes, depth = places::depth, slots = TD_CUDA_THREADS * depth;
  __shared__ td_pack<partial, depth> shared[TD_CUDA_THREADS];

  const index length = p.count[TD_MINOR], rows = p.count[TD_MAJOR];
  const uint32_t band = td_divide(td_block(p), p.across_magic, p.across_shift);
  const uint32_t chunk = td_block(p) - band * p.across, width = Long ? slots : 1u << p.width_shift;
  const index first_row = Long ? band : (index)band * (slots >> p.width_shift);
  const index start = (index)chunk * (slots * lanes);

  places at;
  TD_UNROLL for (int u = 0; u < depth; u++) {
    uint32_t slot = u * TD_CUDA_THREADS + threadIdx.x;
    index row = Long ? first_row : first_row + (slot >> p.width_shift);
    index place = start + (Long ? slot : slot & (width - 1)) * lanes;
    at.set(u, row < rows ? row : first_row, place < length ? place : start, length);
  }
  typename Code::inputs in;
  Code::fetch(sources, at, in);
  td_faults faults;
  partial packs[depth];
  TD_UNROLL for (int u = 0; u < depth; u++) {
    partial all[lanes];
    TD_UNROLL for (int j = 0; j < lanes; j++) {
      all[j] = Code::element(p, in, u, j, j < at.count[u], faults, at.minor[u] + j);
    }
    packs[u] = at.count[u] == lanes ? td_fold<lanes>(all, lanes) : td_fold<lanes>(all, at.count[u]);
  }

  if (width == 1) {
    TD_UNROLL for (int u = 0; u < depth; u++) {
      index row = first_row + u * TD_CUDA_THREADS + threadIdx.x;
      if (row >= rows) break;
      td_store((typename Code::result *)p.stores[0] + row,
               Code::finish(p, packs[u].result(), true, faults));
    }
    return faults.report(p);
  }

  /* Neighbouring threads read neighbouring slots. Now each thread takes a run of them instead. */
  TD_UNROLL for (int u = 0; u < depth; u++) {
    uint32_t slot = u * TD_CUDA_THREADS + threadIdx.x;
    shared[slot / depth].at[slot % depth] = packs[u];
  }
  __syncthreads();
  const td_pack<partial, depth> run = shared[threadIdx.x];
  const uint32_t slot = threadIdx.x * depth, within = slot & (width - 1);
  const int remaining = td_remaining<index>(start + within * lanes, length);
  partial mine[1] = {td_fold<depth>(run.at, (remaining + lanes - 1) / lanes)};
  td_fold_threads(mine, shared, 1, width / depth, depth * lanes, remaining);
  const uint64_t row = Long ? first_row : first_row + (slot >> p.width_shift);
  if (within == 0 && row < rows)
    td_deliver<Code, 1>(p, row * p.partial_pitch + chunk, row, mine, 1, faults);
  faults.report(p);
}

template <typename Code>
TD_INLINE void td_long_rows(const td_params &p, const td_source *sources) {
  td_rows<Code, true>(p, sources);
}

/* Reduces along the major side. A block is 2^width_shift threads wide, and each thread takes one
 * pack of columns down depth rows. */
template <typename Code>
TD_INLINE void td_columns(const td_params &p, const td_source *sources) {
  typedef typename Code::places places;
  typedef typename Code::partial partial;
  typedef typename places::index index;
  constexpr int lanes = places::lanes, depth = places::depth;
  __shared__ td_pack<partial, lanes> shared[TD_CUDA_THREADS];

  const index columns = p.count[TD_MINOR], length = p.count[TD_MAJOR];
  const uint32_t chunk = td_divide(td_block(p), p.across_magic, p.across_shift);
  const uint32_t band = td_block(p) - chunk * p.across, width = 1u << p.width_shift;
  const index column = ((index)band * width + (threadIdx.x & (width - 1))) * lanes;
  const index start = (index)chunk * (TD_CUDA_THREADS >> p.width_shift) * depth;
  const index row = start + (threadIdx.x >> p.width_shift) * depth;
  const int remaining = td_remaining(row, length);

  places at;
  TD_UNROLL for (int u = 0; u < depth; u++) {
    at.set(u, u < remaining ? row + u : start, column < columns ? column : 0, columns);
  }
  typename Code::inputs in;
  Code::fetch(sources, at, in);
  td_faults faults;
  partial mine[lanes];
  TD_UNROLL for (int j = 0; j < lanes; j++) {
    partial all[depth];
    TD_UNROLL for (int u = 0; u < depth; u++) {
      all[u] = Code::element(p, in, u, j, j < at.count[u], faults, at.major[u]);
    }
    mine[j] = td_fold<depth>(all, remaining);
  }
  td_fold_threads(mine, shared, width, TD_CUDA_THREADS, depth, remaining);
  if (threadIdx.x < width && column < columns)
    td_deliver<Code, lanes>(p, chunk * p.partial_pitch + column, column, mine, at.count[0], faults);
  faults.report(p);
}
