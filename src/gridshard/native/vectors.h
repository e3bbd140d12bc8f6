/* What the C files share. */

#include <math.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

/* Such a function is compiled for each instruction set, and the loader picks the best that the CPU has. */
#if !defined(__x86_64__) || !defined(__GLIBC__) || defined(__clang__)
#define VECTORIZED
#elif __GNUC__ >= 12
#define VECTORIZED __attribute__((target_clones("arch=x86-64-v4", "arch=x86-64-v3", "default")))
#else
#define VECTORIZED __attribute__((target_clones("avx2", "default")))
#endif
#define INLINED static inline __attribute__((always_inline))

/* A CPU's own prefetching stops at each page's end, so a loop over a frame asks for the next page itself. */
INLINED void fetch_ahead(const void *address) { __builtin_prefetch((const void *)((uintptr_t)address + 4096)); }

typedef uint32_t __attribute__((may_alias)) Bits; /* of a float, where it lies */

enum { ZERO_CODE = 65534, MISSING_CODE = 65535 }; /* see records/quantize.py */

INLINED uint32_t bits_of(float value) {
    uint32_t bits;
    memcpy(&bits, &value, 4);
    return bits;
}

INLINED float float_of(uint32_t bits) {
    float value;
    memcpy(&value, &bits, 4);
    return value;
}

INLINED int is_missing(float value) { return !(fabsf(value) < INFINITY); }

void from_float16(const uint8_t *halves, size_t count, float *values);
