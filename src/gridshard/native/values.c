/* Loops for reading and transforming values. Each has a NumPy twin that is used where the C files could not be
 * compiled, and tests/native holds the two together. */

#include "vectors.h"

#define PIECE 64 /* values between two rounds of fetching ahead */

INLINED void interleave(const uint8_t *restrict planes, uint8_t *restrict items, size_t count, size_t size) {
    for (size_t n = 0; n < count; n++)
        for (size_t byte = 0; byte < size; byte++) items[n * size + byte] = planes[byte * count + n];
}

/* As whole words, which takes fewer instructions. */
INLINED void interleave_words(const uint8_t *restrict planes, uint8_t *restrict items, size_t count) {
    for (size_t start = 0; start < count; start += PIECE) {
        for (size_t n = 0; n < 4; n++) fetch_ahead(planes + n * count + start), fetch_ahead(items + 4 * start + n * PIECE);
        for (size_t n = start, end = start + PIECE < count ? start + PIECE : count; n < end; n++) {
            const uint16_t low = planes[n] | planes[count + n] << 8, high = planes[2 * count + n] | planes[3 * count + n] << 8;
            const uint32_t word = low | (uint32_t)high << 16;
            memcpy(items + 4 * n, &word, 4);
        }
    }
}

/* Undoes HDF5's shuffle filter. A constant size lets the compiler vectorize it. */
VECTORIZED void unshuffle(const uint8_t *restrict planes, uint8_t *restrict items, size_t count, size_t size) {
    if (size == 2) interleave(planes, items, count, 2);
    else if (size == 4) interleave_words(planes, items, count);
    else if (size == 8) interleave(planes, items, count, 8);
    else interleave(planes, items, count, size);
}

/* Adds the frames at these addresses to `totals` in their order, or with `is_first` starts the totals from them.
 * A piece of the totals stays in the cache for all the frames. */
VECTORIZED void accumulate(double *restrict totals, size_t count, const int64_t *addresses, size_t frames,
                           size_t is_first) {
    for (size_t start = 0; start < count; start += PIECE) {
        const size_t end = start + PIECE < count ? start + PIECE : count;
        for (size_t n = start; n < end; n += 8) fetch_ahead(totals + n);
        for (size_t frame = 0; frame < frames; frame++) {
            const float *values = (const float *)(intptr_t)addresses[frame];
            for (size_t n = start; n < end; n += 16) fetch_ahead(values + n);
            if (is_first && frame == 0)
                for (size_t n = start; n < end; n++) totals[n] = values[n];
            else
                for (size_t n = start; n < end; n++) totals[n] += values[n];
        }
    }
}

/* In double, the squares neither overflow nor vanish. */
VECTORIZED void hypotenuse(const float *one, const float *other, float *restrict out, size_t count) {
    for (size_t n = 0; n < count; n++) out[n] = (float)sqrt((double)one[n] * one[n] + (double)other[n] * other[n]);
}
