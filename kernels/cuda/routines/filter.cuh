/* Packs the rows that a mask picks, or their positions. It follows move.cuh. */

/* Gives the sum of the values of the threads before this one, and that of all. The whole block must
 * call. */
TD_INLINE uint64_t td_sum_before(uint64_t value, uint64_t &total) {
  __shared__ uint64_t warps[TD_CUDA_THREADS / 32];
  uint64_t before = 0;
  TD_UNROLL for (int distance = 1; distance < 32; distance *= 2) {
    const uint64_t other = __shfl_xor_sync(0xffffffffu, value, distance);
    before += threadIdx.x & distance ? other : 0;
    value += other;
  }
  __syncthreads();
  if (threadIdx.x % 32 == 0) warps[threadIdx.x / 32] = value;
  __syncthreads();
  total = 0;
  TD_UNROLL for (unsigned i = 0; i < TD_CUDA_THREADS / 32; i++) {
    before += i < threadIdx.x / 32 ? warps[i] : 0;
    total += warps[i];
  }
  return before;
}

/* One block replaces each tile's count with the sum of those before it. */
TD_INLINE void td_add_up_tiles(const td_routine_io &io, const td_filter_params &p) {
  uint64_t *counts = (uint64_t *)io.scratch;
  uint64_t so_far = p.added.first ? td_reload(counts + p.tiles) : 0;
  TD_ROLLED for (uint64_t first = p.added.first; first < p.added.end; first += TD_CUDA_THREADS) {
    const uint64_t tile = first + threadIdx.x;
    uint64_t total;
    const uint64_t before = td_sum_before(tile < p.added.end ? td_reload(counts + tile) : 0, total);
    if (tile < p.added.end) td_store(counts + tile, so_far + before);
    so_far += total;
  }
  if (threadIdx.x) return;
  td_store(counts + p.tiles, so_far);
  td_store((uint64_t *)((char *)io.result + p.extent_offset), so_far);
}

/* A block lists its tile's picks in shared memory, so that neighbouring threads then write
 * neighbouring words. */
TD_INLINE void td_filter(const td_routine_io &io, const td_filter_params &p) {
  constexpr int tile_rows = TD_FILTERED_PER_THREAD * TD_CUDA_THREADS;
  __shared__ uint16_t picks[tile_rows];
  if (p.phase == TD_FILTER_ADD_UP) return td_add_up_tiles(io, p);
  uint64_t *counts = (uint64_t *)io.scratch, tile = td_block(io);
  const uint64_t slab = td_peel(tile, p.slabs), first = tile * tile_rows;
  if (p.phase == TD_FILTER_COUNT && slab) return;

  const uint32_t own = threadIdx.x * TD_FILTERED_PER_THREAD;
  uint32_t bits = 0, count = 0;
  TD_UNROLL for (int i = 0; i < TD_FILTERED_PER_THREAD; i++) {
    const uint64_t at = first + own + i;
    const bool is_picked = at < p.count && td_load((const uint8_t *)io.operands[0] + at);
    bits |= (uint32_t)is_picked << i;
    count += is_picked;
  }
  uint64_t picked, next = td_sum_before(count, picked);
  if (p.phase == TD_FILTER_COUNT) {
    if (!threadIdx.x) td_store(counts + tile, picked);
    return;
  }
  TD_UNROLL for (int i = 0; i < TD_FILTERED_PER_THREAD; i++) {
    if (bits >> i & 1) picks[next++] = (uint16_t)(own + i);
  }
  __syncthreads();

  const uint64_t before = td_reload(counts + tile), total = td_reload(counts + p.tiles);
  TD_ROLLED for (uint64_t i = threadIdx.x; i < picked * p.slab_words.count; i += TD_CUDA_THREADS) {
    uint64_t pick = i;
    const uint64_t word = slab * p.slab_words.count + td_peel(pick, p.slab_words);
    uint64_t row = first + picks[pick];
    if (word < p.row_words)
      td_store_word(io.result, (before + pick) * p.row_words + word, p.word_bytes,
                    td_load_word(io.operands[1], row * p.row_words + word, p.word_bytes));
    TD_ROLLED for (int axis = p.rank - 1; axis >= 0; axis--) {
      td_store((uint64_t *)io.result + axis * total + before + pick, td_peel(row, p.extents[axis]));
    }
  }
}
