/* What the routines' kernels share. It follows the prelude and params.h. */

#define TD_ROLLED _Pragma("unroll 1")

/* A dtype: its bits, the type that holds its value, and the one in which products are summed. */
#define TD_DEFINE_TYPE(name, Stored, Wide, from, Sum)                           \
  struct td_##name##_type {                                                     \
    typedef Stored stored;                                                      \
    typedef Wide wide;                                                          \
    typedef Sum sum;                                                            \
    static constexpr bool is_float = (Wide)0.5 != 0, is_ordered = true;         \
    static constexpr int lanes = sizeof(Stored) == 1 ? 8 : 16 / sizeof(Stored); \
    TD_INLINE Wide widen(Stored x) { return td_widen_##name(x); }               \
    TD_INLINE Stored narrow(Wide x) { return td_##name##_from_##from(x); }      \
    TD_INLINE Wide at(const void *data, int64_t offset) {                       \
      return widen(td_load((const Stored *)data + offset));                     \
    }                                                                           \
    TD_INLINE void put(void *data, int64_t offset, Wide x) {                    \
      td_store((Stored *)data + offset, narrow(x));                             \
    }                                                                           \
  };

TD_DEFINE_TYPE(bool, uint8_t, int64_t, i64, uint32_t)
TD_DEFINE_TYPE(i8, int8_t, int64_t, i64, uint32_t)
TD_DEFINE_TYPE(i16, int16_t, int64_t, i64, uint32_t)
TD_DEFINE_TYPE(i32, int32_t, int64_t, i64, uint32_t)
TD_DEFINE_TYPE(i64, int64_t, int64_t, i64, uint64_t)
TD_DEFINE_TYPE(u8, uint8_t, int64_t, i64, uint32_t)
TD_DEFINE_TYPE(u16, uint16_t, int64_t, i64, uint32_t)
TD_DEFINE_TYPE(u32, uint32_t, int64_t, i64, uint32_t)
TD_DEFINE_TYPE(u64, uint64_t, uint64_t, u64, uint64_t)
TD_DEFINE_TYPE(f16, uint16_t, float, f32, float)
TD_DEFINE_TYPE(bf16, uint16_t, float, f32, float)
TD_DEFINE_TYPE(f32, float, float, f32, float)
TD_DEFINE_TYPE(f64, double, double, f64, double)

/* clang-format off */
template <typename T> TD_INLINE T td_mad(T a, T b, T c) { return a * b + c; }
template <typename T> TD_INLINE T td_larger(T a, T b) { return a > b ? a : b; }
template <typename T> TD_INLINE T td_smaller(T a, T b) { return a < b ? a : b; }
template <typename T> TD_INLINE T td_infinity() { return (T)td_from_bits_f32(0x7f800000u); }
/* clang-format on */

#define TD_DEFINE_OVERLOADS(s, F, f)                                \
  TD_INLINE F td_mad(F a, F b, F c) { return fma##f(a, b, c); }     \
  TD_INLINE F td_larger(F a, F b) { return td_maximum_##s(a, b); }  \
  TD_INLINE F td_smaller(F a, F b) { return td_minimum_##s(a, b); } \
  TD_INLINE F td_exponential(F a) { return exp##f(a); }             \
  TD_INLINE F td_log_of_one_plus(F a) { return log1p##f(a); }

TD_DEFINE_OVERLOADS(f32, float, f)
TD_DEFINE_OVERLOADS(f64, double, )

/* What to take from scores before their exp, so that -inf gives 0 and not NaN. */
template <typename T>
TD_INLINE T td_shift_for(T largest) {
  return largest == -td_infinity<T>() ? 0 : largest;
}

/* td_load() is only for memory that the kernel does not write. */
template <typename T>
TD_INLINE T td_reload(const T *address) {
  return td_reread<T>(__ldca((const typename td_word<sizeof(T)>::type *)address));
}

TD_INLINE uint64_t td_block(const td_routine_io &io) { return io.first_block + blockIdx.x; }

TD_INLINE uint64_t td_thread(const td_routine_io &io) {
  return td_block(io) * TD_CUDA_THREADS + threadIdx.x;
}

/* Divides rest, and returns the remainder. */
TD_INLINE uint64_t td_peel(uint64_t &rest, const td_extent &by) {
  const uint64_t whole = rest;
  rest = td_divide(whole, by.magic, by.shift);
  return whole - rest * by.count;
}

/* Adds the offsets of a position. */
TD_INLINE void td_locate(const td_space &space, uint64_t position, int64_t (&offsets)[3]) {
  TD_ROLLED for (int axis = 0; axis < space.rank; axis++) {
    const int64_t at = axis == space.rank - 1 ? position : td_peel(position, space.extents[axis]);
    TD_UNROLL for (int i = 0; i < 3; i++) offsets[i] += at * space.strides[i][axis];
  }
}

/* Turns a position of the result into its window's first tap, and returns its image. */
TD_INLINE int64_t td_place_window(const td_window_params &w, uint64_t position,
                                  int64_t (&corner)[3]) {
  TD_UNROLL for (int i = 2; i >= 0; i--) {
    corner[i] = (int64_t)td_peel(position, w.out[i]) * w.strides[i] - w.before[i];
  }
  return position;
}

/* Reads packs that begin at first and at each step after it, of count elements. Those past the end
 * repeat the beginning, so no load is conditional. Aligned data is a whole number of packs. */
template <typename Type, int N>
TD_INLINE void td_read_packs(const void *data, uint64_t offset, int first, int step, int count,
                             bool aligned, typename Type::wide (&out)[N]) {
  typedef td_pack<typename Type::stored, Type::lanes> pack;
  const typename Type::stored *from = (const typename Type::stored *)data + offset;
  constexpr int lanes = Type::lanes;
  if (aligned) {
    pack packs[N / lanes];
    TD_UNROLL for (int u = 0; u < N / lanes; u++) {
      const int at = first + u * step;
      packs[u] = td_reload((const pack *)(from + (at < count ? at : 0)));
    }
    TD_UNROLL for (int i = 0; i < N; i++) out[i] = Type::widen(packs[i / lanes].at[i % lanes]);
  } else {
    TD_UNROLL for (int i = 0; i < N; i++) {
      const int at = first + i / lanes * step + i % lanes;
      out[i] = Type::widen(td_reload(from + (at < count ? at : 0)));
    }
  }
}

/* Writes a pack, or as much of it as count allows, which may be nothing. */
template <typename Type>
TD_INLINE void td_write_pack(void *data, uint64_t offset, int count, bool aligned,
                             const typename Type::wide (&values)[Type::lanes]) {
  td_pack<typename Type::stored, Type::lanes> pack;
  typename Type::stored *to = (typename Type::stored *)data + offset;
  TD_UNROLL for (int j = 0; j < Type::lanes; j++) pack.at[j] = Type::narrow(values[j]);
  if (aligned) {
    if (count > 0) td_store((decltype(pack) *)to, pack);
  } else {
    TD_UNROLL for (int j = 0; j < Type::lanes; j++) {
      if (j < count) td_store(to + j, pack.at[j]);
    }
  }
}

/* Gives each of a power of two of neighbouring lanes their largest value, or their sum. The whole
 * warp must call. */
template <bool Largest, typename T>
TD_INLINE T td_across_lanes(T value, int lanes) {
  TD_UNROLL for (int distance = 1; distance < 32; distance *= 2) {
    if (distance >= lanes) break;
    const T other = __shfl_xor_sync(0xffffffffu, value, distance);
    value = Largest ? td_larger(value, other) : value + other;
  }
  return value;
}
