/* A work-item holds its output channels in vectors of WIDTH: 1, 4 or 8. */

#define INLINE static inline __attribute__((always_inline))
/* On a CPU, each loop that is a function of its own gets all the registers. */
#ifdef DOT_PAIRS
#define ROUTINE static __attribute__((noinline))
#define UNROLL_ON_GPU
#else
#define ROUTINE INLINE
#define UNROLL_ON_GPU UNROLL
#endif
#define UNROLL _Pragma("unroll")
#define PASTE(a, b) a##b
#define JOIN(a, b) PASTE(a, b)
#if WIDTH == 1
#define VECTOR(name) name
#else
#define VECTOR(name) JOIN(name, WIDTH)
#endif

typedef VECTOR(float) floats;
typedef VECTOR(int) ints;

#if WIDTH == 8
#define LANE_NUMBERS ((int8)(0, 1, 2, 3, 4, 5, 6, 7))
#elif WIDTH == 4
#define LANE_NUMBERS ((int4)(0, 1, 2, 3))
#endif

#if SRC_IS_SIGNED
#define SRC_SCALAR char
#else
#define SRC_SCALAR uchar
#endif

/* PoCL's own conversions go lane by lane, and clang's builtin does not. */
#if defined(__clang__) && WIDTH > 1
#define CONVERT_LANES(type, value) __builtin_convertvector(value, type)
#else
#define CONVERT_LANES(type, value) JOIN(convert_, type)(value)
#endif
#define CONVERT(scalar, value) CONVERT_LANES(VECTOR(scalar), value)

/* For 32-bit values that are aligned only as one of them is. */
#if WIDTH == 1
#define LOAD_UNALIGNED(from) (*(from))
#define STORE_UNALIGNED(value, to) (*(to) = (value))
#else
#define LOAD_UNALIGNED(from) VECTOR(vload)(0, from)
#define STORE_UNALIGNED(value, to) VECTOR(vstore)(value, 0, to)
#endif
