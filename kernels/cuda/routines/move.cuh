/* Gathers, pastes, pads and scatters. All but the last move words, whatever the dtype. */

/* Makes the index count from the start, or records it as a fault. Steps run in order, so only the
 * first to fault finds no earlier one recorded. */
TD_INLINE bool td_check_index(const td_routine_io &io, int64_t extent, int64_t &index) {
  if (index >= -extent && index < extent) {
    index += index < 0 ? extent : 0;
    return true;
  }
  if (atomicMin(&io.fault->instr, io.instr) >= io.instr)
    atomicMin(&io.fault->index, (uint64_t)index);
  return false;
}

TD_INLINE uint4 td_load_word(const void *data, int64_t at, int bytes) {
  if (bytes == 16) return td_load((const uint4 *)data + at);
  if (bytes == 8) {
    const uint2 pair = td_load((const uint2 *)data + at);
    return uint4{pair.x, pair.y, 0, 0};
  }
  const uint32_t word = bytes == 4   ? td_load((const uint32_t *)data + at)
                        : bytes == 2 ? td_load((const uint16_t *)data + at)
                                     : td_load((const uint8_t *)data + at);
  return uint4{word, 0, 0, 0};
}

TD_INLINE void td_store_word(void *data, int64_t at, int bytes, uint4 word) {
  if (bytes == 16)
    td_store((uint4 *)data + at, word);
  else if (bytes == 8)
    td_store((uint2 *)data + at, uint2{word.x, word.y});
  else if (bytes == 4)
    td_store((uint32_t *)data + at, word.x);
  else if (bytes == 2)
    td_store((uint16_t *)data + at, (uint16_t)word.x);
  else
    td_store((uint8_t *)data + at, (uint8_t)word.x);
}

TD_INLINE uint64_t td_move_position(const td_routine_io &io, int u) {
  return (td_block(io) * TD_MOVES_PER_THREAD + u) * TD_CUDA_THREADS + threadIdx.x;
}

/* A paste is a gather with no index. */
TD_INLINE void td_move(const td_routine_io &io, const td_move_params &p) {
  uint4 words[TD_MOVES_PER_THREAD] = {};
  int64_t places[TD_MOVES_PER_THREAD] = {};
  TD_UNROLL for (int u = 0; u < TD_MOVES_PER_THREAD; u++) {
    if (td_move_position(io, u) >= p.space.count) continue;
    int64_t offsets[3] = {};
    td_locate(p.space, td_move_position(io, u), offsets);
    places[u] = offsets[2];
    int64_t index = io.operands[1] ? td_i64_type::at(io.operands[1], offsets[1]) : 0;
    if (!io.operands[1] || td_check_index(io, p.extent, index))
      words[u] = td_load_word(io.operands[0], offsets[0] + index * p.stride, p.word_bytes);
  }
  TD_UNROLL for (int u = 0; u < TD_MOVES_PER_THREAD; u++) {
    if (td_move_position(io, u) < p.space.count)
      td_store_word(io.result, places[u], p.word_bytes, words[u]);
  }
}

/* Where a place outside an axis takes its element from. */
TD_INLINE int64_t td_fold_back(int64_t at, int64_t extent, int mode) {
  if (mode == TD_CUDA_EDGE || extent == 1) return at < 0 ? 0 : extent - 1;
  const int64_t period = mode == TD_CUDA_WRAP ? extent : 2 * extent - 2;
  at %= period;
  at += at < 0 ? period : 0;
  return at < extent ? at : period - at;
}

TD_INLINE void td_pad(const td_routine_io &io, const td_pad_params &p) {
  TD_ROLLED for (int u = 0; u < TD_MOVES_PER_THREAD; u++) {
    const uint64_t position = td_move_position(io, u);
    if (position >= p.space.count) return;
    uint64_t rest = position;
    int64_t offset = 0;
    bool is_constant = false;
    TD_ROLLED for (int axis = 0; axis < p.space.rank && !is_constant; axis++) {
      const int64_t extent = p.space.strides[2][axis];
      int64_t at = (int64_t)td_peel(rest, p.space.extents[axis]) - p.space.strides[1][axis];
      if (at < 0 || at >= extent) {
        is_constant = !p.mode;
        at = is_constant ? 0 : td_fold_back(at, extent, p.mode);
      }
      offset += at * p.space.strides[0][axis];
    }
    td_store_word(io.result, position, p.word_bytes,
                  is_constant ? uint4{(uint32_t)io.scalar[0], (uint32_t)(io.scalar[0] >> 32),
                                      (uint32_t)io.scalar[1], (uint32_t)(io.scalar[1] >> 32)}
                              : td_load_word(io.operands[0], offset, p.word_bytes));
  }
}

template <typename Type, typename T = typename Type::wide>
TD_INLINE T td_combined(T a, T b, int combine) {
  typedef typename Type::sum sum;
  if (combine == TD_CUDA_ADD) return (T)((sum)a + (sum)b);
  if constexpr (Type::is_ordered) {
    if (combine == TD_CUDA_MAXIMUM) return td_larger(a, b);
    if (combine == TD_CUDA_MINIMUM) return td_smaller(a, b);
  }
  return (T)((sum)a * (sum)b);
}

/* A thread goes in order through updates that may meet. Where that would leave few threads, several
 * go through the same updates, and each applies those whose places hash to it. */
template <typename Type>
TD_INLINE void td_scatter(const td_routine_io &io, const td_scatter_params &p) {
  typedef typename Type::stored stored;
  const uint64_t position = td_thread(io) >> p.owner_shift, mask = (1ull << p.owner_shift) - 1;
  if (position >= p.apart.count) return;
  int64_t first[3] = {};
  td_locate(p.apart, position, first);
  TD_ROLLED for (uint64_t turn = p.turns.first; turn < p.turns.end; turn++) {
    int64_t offsets[3] = {first[0], first[1], first[2]};
    td_locate(p.colliding, turn, offsets);
    int64_t index = td_i64_type::at(io.operands[1], offsets[1]);
    if (!td_check_index(io, p.extent, index)) return;
    const int64_t place = offsets[2] + index * p.stride;
    if ((((uint64_t)place * 0x9e3779b97f4a7c15ull >> 40) ^ td_thread(io)) & mask) continue;
    stored *to = (stored *)io.result + place;
    stored update = td_load((const stored *)io.operands[0] + offsets[0]);
    if (p.combine)
      update = Type::narrow(
          td_combined<Type>(Type::widen(td_reload(to)), Type::widen(update), p.combine));
    td_store(to, update);
  }
}
