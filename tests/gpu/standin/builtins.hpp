/* What NVRTC provides without a header, as far as kernels use it. It follows kernel.h.
 *
 * Addresses of device memory cannot be dereferenced on the host, so every access goes through the
 * functions here, which check it. Shared memory is all that the library has in .bss. */

#define __CUDACC_RTC__ 1
#define __device__
#define __global__
#define __forceinline__ inline
#define __noinline__
#define __grid_constant__
#define __launch_bounds__(threads)
#define __shared__ static
#define threadIdx (standin_current->thread)
#define blockIdx (standin_current->block)
#define memcpy __builtin_memcpy

__attribute__((section(".data"))) static const standin_host *standin_current;

struct alignas(8) uint2 {
  unsigned x, y;
};

struct alignas(16) uint4 {
  unsigned x, y, z, w;
};

template <typename T>
static T __ldg(const T *address) {
  return *(const T *)standin_current->access(address, sizeof(T));
}

template <typename T>
static void __stwb(T *address, T value) {
  *(T *)standin_current->access(address, sizeof(T)) = value;
}

template <typename T>
static T __ldca(const T *address) {
  return __ldg(address);
}

template <typename T>
static T atomicMin(T *address, T value) {
  T old = __ldg(address);
  if (value < old) __stwb(address, value);
  return old;
}

template <typename T>
static T standin_shuffle(unsigned mask, T value, unsigned from_lane) {
  static_assert(sizeof(T) >= 4, "CUDA shuffles whole words");
  if (mask != 0xffffffffu) __builtin_trap();
  unsigned long long bits = 0;
  memcpy(&bits, &value, sizeof value);
  bits = standin_current->shuffle(bits, from_lane < 32 ? from_lane : threadIdx.x % 32);
  memcpy(&value, &bits, sizeof value);
  return value;
}

template <typename T>
static T __shfl_down_sync(unsigned mask, T value, int distance) {
  return standin_shuffle(mask, value, threadIdx.x % 32 + distance);
}

template <typename T>
static T __shfl_xor_sync(unsigned mask, T value, int distance) {
  return standin_shuffle(mask, value, threadIdx.x % 32 ^ distance);
}

static inline void __syncthreads() { standin_current->barrier(); }

static inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }

static inline unsigned long long __umul64hi(unsigned long long a, unsigned long long b) {
  return (unsigned __int128)a * b >> 64;
}

static inline unsigned __funnelshift_r(unsigned low, unsigned high, unsigned shift) {
  return ((unsigned long long)high << 32 | low) >> (shift & 31);
}

#define STANDIN_MATH(name, Float, Double) \
  extern "C" float name##f Float;         \
  extern "C" double name Double;
#define STANDIN_UNARY(name) STANDIN_MATH(name, (float), (double))
#define STANDIN_BINARY(name) STANDIN_MATH(name, (float, float), (double, double))

STANDIN_UNARY(acos)
STANDIN_UNARY(acosh)
STANDIN_UNARY(asin)
STANDIN_UNARY(asinh)
STANDIN_UNARY(atan)
STANDIN_UNARY(atanh)
STANDIN_UNARY(ceil)
STANDIN_UNARY(cos)
STANDIN_UNARY(cosh)
STANDIN_UNARY(erf)
STANDIN_UNARY(exp)
STANDIN_UNARY(exp2)
STANDIN_UNARY(expm1)
STANDIN_UNARY(fabs)
STANDIN_UNARY(floor)
STANDIN_UNARY(log)
STANDIN_UNARY(log10)
STANDIN_UNARY(log1p)
STANDIN_UNARY(log2)
STANDIN_UNARY(rint)
STANDIN_UNARY(sin)
STANDIN_UNARY(sinh)
STANDIN_UNARY(sqrt)
STANDIN_UNARY(tan)
STANDIN_UNARY(tanh)
STANDIN_UNARY(trunc)
STANDIN_BINARY(atan2)
STANDIN_BINARY(copysign)
STANDIN_BINARY(fmin)
STANDIN_BINARY(fmod)
STANDIN_BINARY(hypot)
STANDIN_BINARY(pow)
STANDIN_MATH(frexp, (float, int *), (double, int *))
STANDIN_MATH(ldexp, (float, int), (double, int))
STANDIN_MATH(fma, (float, float, float), (double, double, double))

extern "C" __attribute__((visibility("hidden"))) char __bss_start[], _end[];

template <typename A, typename B, void (*Function)(A, B)>
static void standin_call(const standin_host *host, void **arguments) {
  standin_current = host;
  Function(*(A *)arguments[0], *(B *)arguments[1]);
}

template <auto Function, typename A, typename B>
static constexpr standin_kernel standin_describe(void (*)(A, B), const char *name) {
  return {name, {sizeof(A), sizeof(B)}, __bss_start, _end, standin_call<A, B, Function>};
}

#define STANDIN_EXPORT(kernel)                                                                \
  extern "C" __attribute__((visibility("default"))) constexpr standin_kernel standin_export = \
      standin_describe<kernel>(kernel, #kernel);
