/* Expands ops.def. Before each inclusion, define the row macros that you need; a row whose macro is
 * not defined becomes TD_ROW(name), or nothing. Afterwards they are all undefined again.
 *
 * In place of the expression macros you may define
 *   TD_LOOP(name, arity, dtype ID, dtype name, T, U, expression)
 * which is expanded once for each expression row and each dtype that it computes in. The names of
 * dtypes arrive with a leading underscore (_f32), ready for pasting. */

#ifndef TD_ROW
#define TD_ROW(name)
#endif

#ifdef TD_LOOP
#define TD_FLOAT_EXPRESSION(name, arity, real, ...)         \
  TD_LOOP(name, arity, TD_F32, _f32, float, uint32_t, real) \
  TD_LOOP(name, arity, TD_F64, _f64, double, uint64_t, real)
#define TD_INTEGER_EXPRESSION(name, arity, sign, no_sign, ...)    \
  TD_LOOP(name, arity, TD_I8, _i8, int8_t, uint32_t, sign)        \
  TD_LOOP(name, arity, TD_I16, _i16, int16_t, uint32_t, sign)     \
  TD_LOOP(name, arity, TD_I32, _i32, int32_t, uint32_t, sign)     \
  TD_LOOP(name, arity, TD_I64, _i64, int64_t, uint64_t, sign)     \
  TD_LOOP(name, arity, TD_U8, _u8, uint8_t, uint32_t, no_sign)    \
  TD_LOOP(name, arity, TD_U16, _u16, uint16_t, uint32_t, no_sign) \
  TD_LOOP(name, arity, TD_U32, _u32, uint32_t, uint32_t, no_sign) \
  TD_LOOP(name, arity, TD_U64, _u64, uint64_t, uint64_t, no_sign)
#define TD_WORD_EXPRESSION(name, arity, word, ...) \
  TD_LOOP(name, arity, TD_U64, _u64, uint64_t, uint64_t, word)
#define TD_EXPRESSION(name, arity, real, sign, no_sign, ...) \
  TD_FLOAT_EXPRESSION(name, arity, real, )                   \
  TD_INTEGER_EXPRESSION(name, arity, sign, no_sign, )
#endif

#ifndef TD_EXPRESSION
#define TD_EXPRESSION(name, ...) TD_ROW(name)
#define TD_FLOAT_EXPRESSION(name, ...) TD_ROW(name)
#define TD_INTEGER_EXPRESSION(name, ...) TD_ROW(name)
#define TD_WORD_EXPRESSION(name, ...) TD_ROW(name)
#endif
#ifndef TD_MATH
#define TD_MATH(name, ...) TD_ROW(name)
#endif
#ifndef TD_COMPLEX
#define TD_COMPLEX(name, ...) TD_ROW(name)
#endif
#ifndef TD_RECIPE
#define TD_RECIPE(name, ...) TD_ROW(name)
#endif
#ifndef TD_CREATION
#define TD_CREATION(name, ...) TD_ROW(name)
#endif
#ifndef TD_REDUCTION
#define TD_REDUCTION(name, ...) TD_ROW(name)
#endif
#ifndef TD_VIEW
#define TD_VIEW(name, ...) TD_ROW(name)
#endif
#ifndef TD_ROUTINE
#define TD_ROUTINE(name, ...) TD_ROW(name)
#endif

#include "kernels/ops/ops.def"

#undef TD_ROW
#undef TD_LOOP
#undef TD_EXPRESSION
#undef TD_FLOAT_EXPRESSION
#undef TD_INTEGER_EXPRESSION
#undef TD_WORD_EXPRESSION
#undef TD_MATH
#undef TD_COMPLEX
#undef TD_RECIPE
#undef TD_CREATION
#undef TD_REDUCTION
#undef TD_VIEW
#undef TD_ROUTINE
