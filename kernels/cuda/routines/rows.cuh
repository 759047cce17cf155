/* Softmax and the norms. A row, or a chunk of a long one, stays in registers between its one read
 * and its one write. Which thread has an element depends on the width alone. */

/* As td_across_lanes(), for up to all the threads of a block, which must all call. */
template <bool Largest, typename T>
TD_INLINE T td_across_threads(T value, int threads) {
  __shared__ T warps[TD_CUDA_THREADS / 32];
  value = td_across_lanes<Largest>(value, threads);
  if (threads <= 32) return value;
  __syncthreads();
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  const T *own = warps + (threadIdx.x & ~(threads - 1)) / 32;
  value = own[0];
  TD_ROLLED for (int i = 1; i < threads / 32; i++) {
    value = Largest ? td_larger(value, own[i]) : value + own[i];
  }
  return value;
}

/* Of softmax, the largest element and the sum of exps about it. Of a norm, the mean or 0, and the
 * sum of squares about it. The sum of log_softmax leaves out the largest element's 1, which would
 * swallow the digits of a result next to 0. Scratch has one for each chunk, and then one for each
 * row. */
template <typename T>
struct alignas(2 * sizeof(T)) td_moments {
  T centre, total;
};

/* Adds up the threads' totals. With log_softmax, those lack a 1 for each of their tops. */
template <bool Norm, typename T>
TD_INLINE T td_row_total(const td_rows_params &p, T total, T tops, int threads) {
  total = td_across_threads<false>(total, threads);
  return !Norm && p.takes_log ? total + (td_across_threads<false>(tops, threads) - 1) : total;
}

/* A block makes one row's moments from those of its chunks. */
template <typename T, bool Norm>
TD_INLINE void td_combine_chunks(const td_routine_io &io, const td_rows_params &p, uint64_t span) {
  td_moments<T> *all = (td_moments<T> *)io.scratch;
  const uint64_t row = td_block(io), chunks = p.chunks.count;
  T centre = Norm ? 0 : -td_infinity<T>(), total = 0, tops = 0;
  TD_ROLLED for (uint64_t i = threadIdx.x; i < chunks; i += TD_CUDA_THREADS) {
    const T own = td_reload(all + row * chunks + i).centre;
    const T count = td_smaller(span, p.width - i * span);
    centre = Norm ? td_mad(own, count, centre) : td_larger(centre, own);
  }
  centre = td_across_threads<!Norm>(centre, TD_CUDA_THREADS);
  if (Norm) centre /= (T)p.width;
  TD_ROLLED for (uint64_t i = threadIdx.x; i < chunks; i += TD_CUDA_THREADS) {
    const td_moments<T> own = td_reload(all + row * chunks + i);
    const T count = td_smaller(span, p.width - i * span), gap = own.centre - centre;
    const T sum = p.takes_log && gap != 0 ? own.total + 1 : own.total;
    total += Norm ? td_mad(gap * gap, count, own.total) : sum * td_exponential(gap);
    tops += gap == 0;
  }
  total = td_row_total<Norm>(p, total, tops, TD_CUDA_THREADS);
  if (threadIdx.x == 0) td_store(all + p.rows * chunks + row, td_moments<T>{centre, total});
}

template <typename Type, bool Norm, int Elements>
TD_INLINE void td_normalize(const td_routine_io &io, const td_rows_params &p) {
  typedef typename Type::wide T;
  constexpr int lanes = Type::lanes;
  constexpr uint64_t span = Elements * TD_CUDA_THREADS;
  if (p.phase == TD_ROWS_COMBINE) return td_combine_chunks<T, Norm>(io, p, span);

  const int threads = 1 << p.thread_shift, step = threads * lanes;
  const int first = (threadIdx.x & (threads - 1)) * lanes;
  const uint64_t unit = td_thread(io) >> p.thread_shift;
  uint64_t row = unit;
  const uint64_t start = td_peel(row, p.chunks) * span;
  /* Threads past the last row work on the first, and write nothing. */
  const bool exists = row < p.rows;
  const uint64_t offset = (exists ? row : 0) * p.width + start;
  const int count = td_smaller(+span, p.width - start);
  const auto has = [&](int i) { return first + i / lanes * step + i % lanes < count; };

  T x[Elements];
  td_read_packs<Type>(io.operands[0], offset, first, step, count, p.aligned, x);
  if (Norm && io.operands[3]) {
    T residual[Elements];
    td_read_packs<Type>(io.operands[3], offset, first, step, count, p.aligned, residual);
    TD_UNROLL for (int i = 0; i < Elements; i++) x[i] += residual[i];
  }

  td_moments<T> *scratch = (td_moments<T> *)io.scratch, found = {0, 0};
  if (p.phase == TD_ROWS_APPLY) {
    found = td_reload(scratch + p.rows * p.chunks.count + row);
  } else if (!Norm) {
    /* What stands in for a missing element is one of the row's own. */
    found.centre = x[0];
    TD_UNROLL for (int i = 1; i < Elements; i++) found.centre = td_larger(found.centre, x[i]);
    found.centre = td_across_threads<true>(found.centre, threads);
  } else if (p.centres) {
    TD_UNROLL for (int i = 0; i < Elements; i++) found.centre += has(i) ? x[i] : 0;
    found.centre = td_across_threads<false>(found.centre, threads) / (T)count;
  }

  const T shift = !Norm && p.phase == TD_ROWS_MEASURE ? td_shift_for(found.centre) : found.centre;
  T total = 0, tops = 0;
  TD_UNROLL for (int i = 0; i < Elements; i++) {
    const T gap = x[i] - shift, term = Norm ? gap * gap : td_exponential(gap);
    const bool is_top = !Norm && p.takes_log && gap == 0;
    total += has(i) && !is_top ? term : 0;
    tops += has(i) && is_top;
    x[i] = Norm || p.takes_log ? gap : term;
  }
  if (p.phase != TD_ROWS_APPLY) found.total = td_row_total<Norm>(p, total, tops, threads);
  if (p.phase == TD_ROWS_MEASURE) {
    if (threadIdx.x == 0) td_store(scratch + unit, found);
    return;
  }

  T factor;
  if constexpr (Norm)
    factor = 1 / TD_FLOAT(td_sqrt, found.total / (T)p.width + td_reread<T>(+io.scalar[0]));
  else
    factor = p.takes_log ? td_log_of_one_plus(found.total) : 1 / found.total;
  TD_UNROLL for (int u = 0; u < Elements / lanes; u++) {
    const int at = first + u * step;
    T y[lanes], other[lanes];
    TD_UNROLL for (int j = 0; j < lanes; j++) {
      y[j] = !Norm && p.takes_log ? x[u * lanes + j] - factor : x[u * lanes + j] * factor;
    }
    if (Norm && io.operands[1]) {
      td_read_packs<Type>(io.operands[1], start, at, 0, count, p.aligned, other);
      TD_UNROLL for (int j = 0; j < lanes; j++) y[j] *= other[j];
    }
    if (Norm && io.operands[2]) {
      td_read_packs<Type>(io.operands[2], start, at, 0, count, p.aligned, other);
      TD_UNROLL for (int j = 0; j < lanes; j++) y[j] += other[j];
    }
    td_write_pack<Type>(io.result, offset + at, exists ? count - at : 0, p.aligned, y);
  }
}
