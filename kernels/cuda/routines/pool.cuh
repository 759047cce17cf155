/* Pooling, with a thread for each element of the result. */

/* How many of a window's taps lie less than distance past its first. */
TD_INLINE int64_t td_taps_within(int64_t distance, int64_t dilation, int64_t taps) {
  if (distance <= 0) return 0;
  return td_smaller(dilation == 1 ? distance : (distance - 1) / dilation + 1, taps);
}

template <typename Type, typename T = typename Type::wide>
TD_INLINE T td_lowest() {
  typedef typename Type::stored stored;
  if constexpr (Type::is_float)
    return -td_infinity<T>();
  else
    return (stored)-1 < 0 ? (T)(stored)((uint64_t)1 << (8 * sizeof(stored) - 1)) : 0;
}

template <typename Type>
TD_INLINE void td_pool(const td_routine_io &io, const td_pool_params &p) {
  typedef typename Type::wide T;
  const td_window_params &w = p.window;
  const uint64_t element = td_thread(io);
  if (element >= p.count) return;
  uint64_t rest = element;
  const int64_t channel = td_peel(rest, w.channels);
  int64_t corner[3], counts[3], place = td_place_window(w, rest, corner);

  /* Only the taps that meet x are visited. */
  T divisor = 1;
  TD_UNROLL for (int i = 0; i < 3; i++) {
    const int64_t dilation = w.dilations[i], taps = w.taps[i].count;
    const int64_t skipped = td_taps_within(-corner[i], dilation, taps);
    counts[i] = td_taps_within(w.in[i] - corner[i], dilation, taps) - skipped;
    divisor *= p.counts_padding ? td_taps_within(w.in[i] + w.after[i] - corner[i], dilation, taps)
                                : counts[i];
    place = place * w.in[i] + (counts[i] ? corner[i] + skipped * dilation : 0);
  }

  T total = p.averages ? 0 : td_lowest<Type>();
  const uint64_t end = td_smaller<uint64_t>(p.taps.end, counts[0] * counts[1] * counts[2]);
  int64_t d = 0, h = 0, x = 0;
  if (p.taps.first && p.taps.first < end) {
    x = p.taps.first % counts[2];
    h = p.taps.first / counts[2] % counts[1];
    d = p.taps.first / counts[2] / counts[1];
  }
  _Pragma("unroll 3") for (uint64_t tap = p.taps.first; tap < end; tap++) {
    const int64_t at =
        place + (d * w.dilations[0] * w.in[1] + h * w.dilations[1]) * w.in[2] + x * w.dilations[2];
    const T value = Type::at(io.operands[0], at * w.pitch + channel);
    total = Type::is_float && p.averages ? total + value : td_larger(total, value);
    if (++x < counts[2]) continue;
    x = 0;
    if (++h == counts[1]) h = 0, d++;
  }

  if (p.taps.first) {
    const T earlier = td_reload((const T *)io.scratch + element);
    total = Type::is_float && p.averages ? earlier + total : td_larger(earlier, total);
  }
  if (!p.taps.is_last) return td_store((T *)io.scratch + element, total);
  Type::put(io.result, element, Type::is_float && p.averages ? total / divisor : total);
}
