/* Reading and writing packs. Every allocation is aligned and padded to a whole vector, so an
 * aligned vector that holds one wanted element may be read whole. What else it holds must never
 * show. */

#define TD_METHOD __device__ __forceinline__
#define TD_UNROLL _Pragma("unroll")

template <typename T, int N>
struct alignas(sizeof(T) * N < TD_CUDA_VECTOR_BYTES ? sizeof(T) * N
                                                    : TD_CUDA_VECTOR_BYTES) td_pack {
  T at[N];
};

/* The type that moves a pack of this many bytes in the fewest instructions. */
/* clang-format off */
template <int Bytes> struct td_word { typedef uint4 type; };
template <> struct td_word<8> { typedef uint2 type; };
template <> struct td_word<4> { typedef uint32_t type; };
template <> struct td_word<2> { typedef uint16_t type; };
template <> struct td_word<1> { typedef uint8_t type; };
/* clang-format on */

template <typename To, typename From>
TD_INLINE To td_reread(const From &from) {
  To to;
  memcpy(&to, &from, sizeof to);
  return to;
}

template <typename T>
TD_INLINE T td_load(const T *address) {
  return td_reread<T>(__ldg((const typename td_word<sizeof(T)>::type *)address));
}

template <typename T>
TD_INLINE void td_store(T *address, const T &value) {
  typedef typename td_word<sizeof(T)>::type word;
  TD_UNROLL for (unsigned i = 0; i < sizeof(T) / sizeof(word); i++) {
    __stwb((word *)address + i, td_reread<word>(*((const word *)&value + i)));
  }
}

/* Writes the first count elements. address is aligned for the pack. */
template <typename T, int N>
TD_INLINE void td_store_pack(T *address, const td_pack<T, N> &pack, int count) {
  if (count == N) return td_store((td_pack<T, N> *)address, pack);
  TD_UNROLL for (int j = 0; j < N - 1; j++) {
    if (j < count) td_store(address + j, pack.at[j]);
  }
}

TD_INLINE uint32_t td_divide(uint32_t n, uint64_t magic, uint32_t shift) {
  return (__umulhi(n, (uint32_t)magic) + n) >> shift;
}

TD_INLINE uint64_t td_divide(uint64_t n, uint64_t magic, uint32_t shift) {
  return (__umul64hi(n, magic) + n) >> shift;
}

/* Offsets are summed unsigned, where negative strides wrap and come back. */
TD_INLINE int32_t td_signed(uint32_t offset) { return (int32_t)offset; }
TD_INLINE int64_t td_signed(uint64_t offset) { return (int64_t)offset; }

/* Adds the offsets of N places along one side. */
template <typename Index, int N>
TD_INLINE void td_walk(const td_source &source, int side, const Index (&places)[N],
                       Index (&offsets)[N]) {
  Index rest[N];
  TD_UNROLL for (int i = 0; i < N; i++) rest[i] = places[i];
  _Pragma("unroll 1") for (uint32_t axis = side == TD_MINOR ? 0 : source.side_end[TD_MINOR];
                           axis < source.side_end[side]; axis++) {
    const td_axis &by = source.axes[axis];
    TD_UNROLL for (int i = 0; i < N; i++) {
      Index quotient = td_divide(rest[i], by.magic, source.shifts[axis]);
      offsets[i] += (rest[i] - quotient * (Index)by.extent) * (Index)by.stride;
      rest[i] = quotient;
    }
  }
  TD_UNROLL for (int i = 0; i < N; i++) offsets[i] += rest[i] * (Index)source.outer_stride[side];
}

/* What a thread takes: Depth packs of Lanes elements. Each begins at an element that exists; in
 * place of a pack past the end, a thread takes one that exists and ignores the result. So no load
 * is conditional, and all are in flight before the first is used. */
template <typename Index, int Lanes, int Depth, bool HasMajor>
struct td_places {
  typedef Index index;
  static constexpr int lanes = Lanes, depth = Depth;
  static constexpr bool has_major = HasMajor;

  Index minor[Depth], major[Depth];
  int count[Depth]; /* How many of the lanes exist. */

  TD_METHOD void set(int u, Index major_at, Index minor_at, Index minor_count) {
    major[u] = major_at;
    minor[u] = minor_at;
    count[u] =
        Lanes == 1 || minor_count - minor_at >= Lanes ? Lanes : (int)(minor_count - minor_at);
  }

  TD_METHOD int existing(int u, int lane) const { return lane < count[u] ? lane : 0; }
};

/* A thread's packs of one operand. fetch() starts the loads, and settle() is the first to wait. */
template <typename Places, typename T, td_read How>
struct td_input {
  typedef typename Places::index index;
  static constexpr int lanes = Places::lanes, depth = Places::depth;

  td_pack<T, lanes> packs[depth];
  uint4 below[depth], above[depth]; /* These three are for TD_READ_SHIFTED. */
  uint32_t skip[depth];

  TD_METHOD void fetch(const td_source &source, const Places &at) {
    const T *data = (const T *)source.data;
    index offsets[depth] = {};
    if constexpr (Places::has_major) td_walk(source, TD_MAJOR, at.major, offsets);
    if constexpr (How == TD_READ_EACH || How == TD_READ_NOTHING) {
      fetch_each(source, at, offsets);
    } else {
      td_walk(source, TD_MINOR, at.minor, offsets);
      index step =
          source.side_end[TD_MINOR] ? source.axes[0].stride : source.outer_stride[TD_MINOR];
      TD_UNROLL for (int u = 0; u < depth; u++) {
        const T *first = data + td_signed(offsets[u]);
        if constexpr (How == TD_READ_VECTOR) {
          packs[u] = td_load((const td_pack<T, lanes> *)first);
        } else if constexpr (How == TD_READ_SHIFTED) {
          skip[u] = (uint32_t)(uint64_t)first % sizeof(uint4);
          const uint4 *aligned = (const uint4 *)((const char *)first - skip[u]);
          below[u] = td_load(aligned);
          above[u] = td_load(aligned + (skip[u] + at.count[u] * sizeof(T) > sizeof(uint4)));
        } else if constexpr (How == TD_READ_SPLAT) {
          T only = td_load(first);
          TD_UNROLL for (int j = 0; j < lanes; j++) packs[u].at[j] = only;
        } else {
          TD_UNROLL for (int j = 0; j < lanes; j++) {
            packs[u].at[j] = td_load(data + td_signed(offsets[u] + at.existing(u, j) * step));
          }
        }
      }
    }
  }

  TD_METHOD void fetch_each(const td_source &source, const Places &at,
                            const index (&major)[depth]) {
    index minor[depth * lanes], offsets[depth * lanes];
    TD_UNROLL for (int i = 0; i < depth * lanes; i++) {
      minor[i] = at.minor[i / lanes] + at.existing(i / lanes, i % lanes);
      offsets[i] = major[i / lanes];
    }
    td_walk(source, TD_MINOR, minor, offsets);
    TD_UNROLL for (int i = 0; i < depth * lanes; i++) {
      if constexpr (How == TD_READ_NOTHING)
        packs[i / lanes].at[i % lanes] = offsets[i];
      else
        packs[i / lanes].at[i % lanes] = td_load((const T *)source.data + td_signed(offsets[i]));
    }
  }

  TD_METHOD void settle() {
    if constexpr (How == TD_READ_SHIFTED) {
      TD_UNROLL for (int u = 0; u < depth; u++) {
        /* Selections, since an index that is known only now would send the words to memory. */
        uint32_t w[8] = {below[u].x, below[u].y, below[u].z, below[u].w,
                         above[u].x, above[u].y, above[u].z, above[u].w};
        TD_UNROLL for (int i = 0; i < 6; i++) w[i] = skip[u] & 8 ? +w[i + 2] : +w[i];
        TD_UNROLL for (int i = 0; i < 5; i++) w[i] = skip[u] & 4 ? +w[i + 1] : +w[i];
        if constexpr (sizeof(T) < 4) {
          TD_UNROLL for (int i = 0; i < 4; i++) w[i] = __funnelshift_r(w[i], w[i + 1], skip[u] * 8);
        }
        packs[u] = td_reread<td_pack<T, lanes>>(uint4{w[0], w[1], w[2], w[3]});
      }
    }
  }
};

template <int N>
struct td_sources {
  td_source at[N];
};

/* The first instruction that faulted, in any element that exists. */
struct td_faults {
  uint32_t first = TD_CUDA_NO_FAULT;

  TD_METHOD void note(bool raised, uint32_t instr) {
    first = raised && instr < first ? instr : +first;
  }

  TD_METHOD void report(const td_params &p) const {
    if (first != TD_CUDA_NO_FAULT) atomicMin(p.fault, p.first_instr + first);
  }
};
