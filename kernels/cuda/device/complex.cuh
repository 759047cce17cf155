/* What the templates need for complex numbers. Only a kernel that has them begins with this file
 * and the two complex ones of kernels/ops. */
#ifndef TD_CUDA_DEVICE_COMPLEX_CUH
#define TD_CUDA_DEVICE_COMPLEX_CUH

#define TD_DEFINE_SHUFFLE(Z)                                                         \
  TD_INLINE Z td_from_lane_above(Z z, int distance) {                                \
    return {td_from_lane_above(z.re, distance), td_from_lane_above(z.im, distance)}; \
  }

TD_DEFINE_SHUFFLE(td_c64)
TD_DEFINE_SHUFFLE(td_c128)

/* As TD_DEFINE_TYPE in routines/common.cuh, as far as scans and scatters need. */
#define TD_DEFINE_COMPLEX_TYPE(s, Z, F)                                                           \
  struct td_##s##_type {                                                                          \
    struct alignas(sizeof(Z)) wide {                                                              \
      Z z;                                                                                        \
      wide() = default;                                                                           \
      TD_METHOD wide(Z value) : z(value) {}                                                       \
      TD_METHOD wide(F re) : z{re, 0} {}                                                          \
      TD_METHOD wide operator-() const { return td_negative_##s(z); }                             \
      TD_METHOD wide operator+(wide other) const { return td_add_##s(z, other.z); }               \
      TD_METHOD wide operator*(wide other) const { return td_mul_##s(z, other.z); }               \
    };                                                                                            \
    typedef Z stored;                                                                             \
    typedef wide sum;                                                                             \
    static constexpr bool is_ordered = false;                                                     \
    TD_INLINE wide widen(Z x) { return x; }                                                       \
    TD_INLINE Z narrow(wide x) { return x.z; }                                                    \
    TD_INLINE wide at(const void *data, int64_t offset) {                                         \
      return td_load((const Z *)data + offset);                                                   \
    }                                                                                             \
    TD_INLINE void put(void *data, int64_t offset, wide x) { td_store((Z *)data + offset, x.z); } \
  };

TD_DEFINE_COMPLEX_TYPE(c64, td_c64, float)
TD_DEFINE_COMPLEX_TYPE(c128, td_c128, double)

#endif
