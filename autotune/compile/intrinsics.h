// CUDA's scalar intrinsics on the CPU. The fast, approximate ones are as exact as C's functions.

#pragma once

// C's header declares these names for itself, so only a macro can stand for them.
#define __expf expf
#define __exp10f exp10f
#define __logf logf
#define __log2f log2f
#define __log10f log10f
#define __powf powf
#define __sinf sinf
#define __cosf cosf
#define __tanf tanf
#define __sincosf sincosf

inline float __fdividef(float a, float b) { return a / b; }
inline float __saturatef(float x) { return fminf(fmaxf(x, 0), 1); }

// Rounding to nearest only: the other directions would need the CPU's mode changed.
#define AUTOTUNE_ROUNDED(letter, T, suffix)                     \
  inline T __##letter##add_rn(T a, T b) { return a + b; }       \
  inline T __##letter##sub_rn(T a, T b) { return a - b; }       \
  inline T __##letter##mul_rn(T a, T b) { return a * b; }       \
  inline T __##letter##div_rn(T a, T b) { return a / b; }       \
  inline T __##letter##rcp_rn(T a) { return 1 / a; }            \
  inline T __##letter##sqrt_rn(T a) { return sqrt##suffix(a); } \
  inline T __fma##suffix##_rn(T a, T b, T c) { return fma##suffix(a, b, c); }
AUTOTUNE_ROUNDED(f, float, f)
AUTOTUNE_ROUNDED(d, double, )

inline int __popc(unsigned x) { return __builtin_popcount(x); }
inline int __popcll(unsigned long long x) { return __builtin_popcountll(x); }
inline int __clz(int x) { return x ? __builtin_clz(x) : 32; }
inline int __clzll(long long x) { return x ? __builtin_clzll(x) : 64; }
inline int __ffs(int x) { return __builtin_ffs(x); }
inline int __ffsll(long long x) { return __builtin_ffsll(x); }
inline int __mulhi(int a, int b) { return (long long)a * b >> 32; }
inline unsigned __umulhi(unsigned a, unsigned b) { return (unsigned long long)a * b >> 32; }

#define AUTOTUNE_SAME_BITS(name, From, To)   \
  inline To name(From from) {                \
    To to;                                   \
    __builtin_memcpy(&to, &from, sizeof to); \
    return to;                               \
  }
AUTOTUNE_SAME_BITS(__float_as_int, float, int)
AUTOTUNE_SAME_BITS(__float_as_uint, float, unsigned)
AUTOTUNE_SAME_BITS(__int_as_float, int, float)
AUTOTUNE_SAME_BITS(__uint_as_float, unsigned, float)
AUTOTUNE_SAME_BITS(__double_as_longlong, double, long long)
AUTOTUNE_SAME_BITS(__longlong_as_double, long long, double)
