/* Loops for reading and transforming values. Each has a NumPy twin that is used where the C files could not be
 * compiled, and tests/test_native.py holds the two together. */

#include "vectors.h"

INLINED void interleave(const uint8_t *restrict planes, uint8_t *restrict items, size_t count, size_t size) {
    for (size_t n = 0; n < count; n++)
        for (size_t byte = 0; byte < size; byte++) items[n * size + byte] = planes[byte * count + n];
}

/* Undoes HDF5's shuffle filter. A constant size lets the compiler vectorize it. */
VECTORIZED void unshuffle(const uint8_t *restrict planes, uint8_t *restrict items, size_t count, size_t size) {
    if (size == 2) interleave(planes, items, count, 2);
    else if (size == 4) interleave(planes, items, count, 4);
    else if (size == 8) interleave(planes, items, count, 8);
    else interleave(planes, items, count, size);
}

/* NumPy converts a buffer at a time for this, which takes twice as long. */
VECTORIZED void accumulate(double *restrict totals, const float *restrict values, size_t count) {
    for (size_t n = 0; n < count; n++) totals[n] += values[n];
}

/* In double, the squares neither overflow nor vanish. */
VECTORIZED void hypotenuse(const float *one, const float *other, float *restrict out, size_t count) {
    for (size_t n = 0; n < count; n++) out[n] = (float)sqrt((double)one[n] * one[n] + (double)other[n] * other[n]);
}
