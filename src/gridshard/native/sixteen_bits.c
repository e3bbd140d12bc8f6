/* Values to 16 bits and back. The twins are in records/float16.py and records/quantize.py.
 *
 * The float16 conversions never compute with subnormal floats, which TensorFlow's threads treat as 0. */

#include "vectors.h"

#define EXPONENT_GAP ((127u - 15) << 23) /* between the two formats' biases */
#define LEAST_NORMAL 0x1p-14f            /* of float16 */

/* Rounds to the nearest, and ties to even. Returns whether any value is too large, or is missing. */
VECTORIZED int64_t to_float16(const float *restrict values, size_t count, uint16_t *restrict halves) {
    uint32_t largest = 0;
    for (size_t n = 0; n < count; n++) {
        const uint32_t bits = bits_of(values[n]), size = bits & 0x7FFFFFFF;
        const uint32_t normal = (size - EXPONENT_GAP + 0xFFF + (size >> 13 & 1)) >> 13;
        /* The last place of 0.5 is that of a subnormal float16, so the addition does the rounding. */
        const uint32_t subnormal = bits_of(float_of(size) + 0.5f) - bits_of(0.5f);
        halves[n] = (uint16_t)((bits >> 16 & 0x8000) | (size < bits_of(LEAST_NORMAL) ? subnormal : normal));
        largest = size > largest ? size : largest;
    }
    return largest >= bits_of(65520.0f);
}

/* `halves` are finite, and need not be aligned. */
VECTORIZED void from_float16(const uint8_t *restrict halves, size_t count, float *restrict values) {
    for (size_t n = 0; n < count; n++) {
        uint16_t half;
        memcpy(&half, halves + 2 * n, 2);
        const int32_t size = half & 0x7FFF;
        const uint32_t normal = ((uint32_t)size << 13) + EXPONENT_GAP, subnormal = bits_of((float)size * 0x1p-24f);
        values[n] = float_of((uint32_t)(half & 0x8000) << 16 | (size < 0x400 ? subnormal : normal));
    }
}

/* An integer that sorts as the float does. Compilers vectorize the minimum only of those. It undoes itself. */
INLINED int32_t rank_of(int32_t bits) { return bits ^ (bits >> 31 & INT32_MAX); }

/* For each plane, `ranges` takes the least and the greatest value, and `missing` how many values are missing.
 * `cells` is below 2^31, as any plane's is. */
VECTORIZED void finite_ranges(const float *values, size_t planes, size_t cells, float *ranges, int64_t *missing) {
    for (size_t plane = 0; plane < planes; plane++, values += cells) {
        int32_t low = INT32_MAX, high = INT32_MIN, absences = 0;
        for (size_t n = 0; n < cells; n++) {
            const int32_t bits = (int32_t)bits_of(values[n]), absent = -((bits & INT32_MAX) >= 0x7F800000);
            const int32_t rank = rank_of(bits) & ~absent;
            const int32_t for_low = rank | (INT32_MAX & absent), for_high = rank | (INT32_MIN & absent);
            low = for_low < low ? for_low : low;
            high = for_high > high ? for_high : high;
            absences -= absent;
        }
        ranges[2 * plane] = float_of((uint32_t)rank_of(low)), ranges[2 * plane + 1] = float_of((uint32_t)rank_of(high));
        missing[plane] = absences;
    }
}

INLINED uint16_t code_of(float value, double low, double levels_per_unit) {
    const float usable = is_missing(value) ? (float)low : value;
    const int32_t level = (int32_t)((usable - low) * levels_per_unit + 0.5);
    return (uint16_t)(is_missing(value) ? MISSING_CODE : value == 0 ? ZERO_CODE : level);
}

VECTORIZED void quantize(const float *restrict values, size_t count, double low, double levels_per_unit,
                         uint16_t *restrict codes) {
    size_t start = 0;
    for (; start + 32 <= count; start += 32) {
        fetch_ahead(values + start), fetch_ahead(values + start + 16);
        for (size_t n = start; n < start + 32; n++) codes[n] = code_of(values[n], low, levels_per_unit);
    }
    for (size_t n = start; n < count; n++) codes[n] = code_of(values[n], low, levels_per_unit);
}
