/* Scans, searches and sorts. */

/* A thread takes one segment of one line. On the way up it leaves the segment's total in the next
 * level. On the way down that level has been scanned, and tells it where to begin. */
template <typename Type>
TD_INLINE void td_scan(const td_routine_io &io, const td_scan_params &p) {
  typedef typename Type::sum sum;
  const uint64_t thread = td_thread(io), inner = p.inner.count;
  if (thread >= p.threads) return;
  uint64_t outer = thread;
  const uint64_t line = td_peel(outer, p.inner), segment = td_peel(outer, p.segments);
  const uint64_t first = segment * p.length, end = td_smaller(first + p.length, p.count);
  sum *level = (sum *)io.scratch + p.level_at, *totals = (sum *)io.scratch + p.totals_at;
  const bool is_operand = p.level_at < 0, delivers = is_operand && !p.makes_totals;
  const uint64_t from = outer * p.count * inner + line;
  const uint64_t to = outer * (p.count + p.has_initial) * inner + line;

  if (delivers && p.has_initial && !segment) Type::put(io.result, to, p.multiplies);
  /* Only -0 leaves every float as it is. */
  sum running = p.multiplies ? (sum)1 : -(sum)0;
  if (segment && !p.makes_totals) running = td_reload(totals + thread - inner);
  _Pragma("unroll 4") for (uint64_t i = first; i < end; i++) {
    const uint64_t at = from + i * inner;
    const sum value = is_operand ? (sum)Type::at(io.operands[0], at) : td_reload(level + at);
    /* 1 times an infinite complex number would have a NaN. */
    const bool begins = !Type::is_ordered && i == first && (!segment || p.makes_totals);
    running = begins ? value : p.multiplies ? running * value : running + value;
    if (delivers)
      Type::put(io.result, to + (i + p.has_initial) * inner, running);
    else if (!p.makes_totals)
      td_store(level + at, running);
  }
  if (p.makes_totals) td_store(totals + thread, running);
}

template <typename T>
TD_INLINE bool td_precedes(T a, T b, bool descending) {
  const T low = descending ? b : a, high = descending ? a : b;
  return low < high || (high != high && low == low);
}

template <typename Type>
TD_INLINE void td_search(const td_routine_io &io, const td_search_params &p) {
  const uint64_t element = td_thread(io);
  if (element >= p.count) return;
  const typename Type::wide value = Type::at(io.operands[1], element);
  int64_t place = 0;
  TD_ROLLED for (int64_t left = p.length, step; left; left -= step) {
    step = td_larger<int64_t>(left / 2, 1);
    const typename Type::wide last = Type::at(io.operands[0], (place + step - 1) * p.stride);
    if (td_precedes(last, value, p.right) != p.right) place += step;
  }
  td_i64_type::put(io.result, element, place);
}

/* A thread counts what goes before its element: in the first stage one by one, and later by a
 * search of the run that its own is merged with. Of equals, the one further left goes first. */
template <typename Type>
TD_INLINE void td_sort(const td_routine_io &io, const td_sort_params &p) {
  typedef typename Type::stored stored;
  const uint64_t element = td_thread(io), width = p.width.count;
  if (element >= p.count) return;
  uint64_t row = element;
  const uint64_t place = td_peel(row, p.width), base = element - place;
  const uint64_t start = place & ~((p.run ? 2 * p.run : TD_SORT_FIRST_RUN) - 1);
  uint64_t rank = p.run ? place & (p.run - 1) : 0, position = place;
  if (rank >= p.k) return;

  const stored *values = (const stored *)(p.run ? io.scratch + p.values_at[0] : io.operands[0]);
  const stored own = td_load(values + element);
  const auto goes_first = [&](uint64_t other) {
    const typename Type::wide theirs = Type::at(values, base + other), mine = Type::widen(own);
    return other < place ? !td_precedes(mine, theirs, p.descending)
                         : td_precedes(theirs, mine, p.descending);
  };
  if (p.run) {
    const uint64_t other = (place - rank) ^ p.run;
    uint64_t low = 0, high = other < width ? td_smaller(td_smaller(p.run, p.k), width - other) : 0;
    while (low < high) {
      const uint64_t middle = (low + high) / 2;
      if (goes_first(other + middle))
        low = middle + 1;
      else
        high = middle;
    }
    rank += low;
    const char *positions = io.scratch + p.positions_at[0];
    if (p.gives_positions)
      position = p.wide_positions ? td_u64_type::at(positions, element)
                                  : (uint64_t)td_u32_type::at(positions, element);
  } else {
    const uint64_t end = td_smaller(start + TD_SORT_FIRST_RUN, width);
    _Pragma("unroll 4") for (uint64_t other = start; other < end; other++) rank +=
        goes_first(other);
  }

  if (rank >= p.k) return;
  if (p.is_last && p.gives_positions)
    return td_u64_type::put(io.result, row * p.k + rank, position);
  if (p.is_last) return td_store((stored *)io.result + row * p.k + rank, own);
  const uint64_t to = base + start + rank;
  td_store((stored *)(io.scratch + p.values_at[1]) + to, own);
  if (p.gives_positions && p.wide_positions)
    td_u64_type::put(io.scratch + p.positions_at[1], to, position);
  else if (p.gives_positions)
    td_u32_type::put(io.scratch + p.positions_at[1], to, position);
}
