/* GRIB's simple packing. Where this is not compiled ecCodes decodes it, and tests/sources/test_grib_values.py
 * holds the two to the same bits. */

#include "vectors.h"

#define VALUE(code) ((float)(((double)(code) * binary + reference) * decimal))

/* A code of up to 32 bits, read without touching a byte after its last. */
INLINED uint32_t code_at(const uint8_t *stream, size_t bit, size_t bits) {
    uint64_t word = 0;
    size_t byte = bit / 8;
    for (; 8 * byte < bit + bits; byte++) word = word << 8 | stream[byte];
    return (uint32_t)(word >> (8 * byte - bit - bits) & ((1ull << bits) - 1));
}

/* The stream has `count` codes of `bits` each, with the high bit first. */
VECTORIZED void unpack_codes(const uint8_t *restrict stream, size_t count, size_t bits, double binary,
                             double reference, double decimal, float *restrict values) {
    size_t n = 0;
    if (bits == 8)
        for (; n < count; n++) values[n] = VALUE(stream[n]);
    if (bits == 16)
        for (; n < count; n++) values[n] = VALUE(stream[2 * n] << 8 | stream[2 * n + 1]);
    /* Eight bytes hold any one code. Only the last few codes have fewer after their start. */
    for (const size_t safe = count > 64 ? count - 64 : 0; n < safe; n++) {
        const uint8_t *at = stream + n * bits / 8;
        const uint64_t word = (uint64_t)at[0] << 56 | (uint64_t)at[1] << 48 | (uint64_t)at[2] << 40 |
                              (uint64_t)at[3] << 32 | (uint64_t)at[4] << 24 | at[5] << 16 | at[6] << 8 | at[7];
        values[n] = VALUE((int64_t)(word << n * bits % 8 >> (64 - bits)));
    }
    for (; n < count; n++) values[n] = VALUE(code_at(stream, n * bits, bits));
}
