/* Cutting, unpacking, normalizing and arranging patches, in one pass over their values.
 *
 * The twins are `cut_patch`, `dequantize` and stats/normalization.py. The arithmetic is in the same order as
 * theirs, so all give the same bits on any instruction set. */

#include "vectors.h"

#define PIECE 1024 /* values of a channel at a time, which stay in the first cache */
#define GROUP 4    /* channels that are interleaved at once */

typedef struct {
    int64_t address; /* of the start of the frame's row in which the patch starts */
    int64_t col;
    double low, step; /* of a plane in 16 bits */
} Plane;              /* PLANE of native/patches.py */

typedef struct {
    float method, shift, remainder, divisor, mean_log1p, std_log1p;
} Scaling;

enum { UNCHANGED, LINEAR, LOG1P, LOG_POSITIVE, CONSTANT };

/* Of a value that is not negative. */
INLINED float log_of_one_plus(float value) {
    const float sum = value + 1, lost = (value - (sum - 1)) / sum;
    const int32_t power = (int32_t)(bits_of(sum) - bits_of(0.70710677f)) >> 23;
    const float rest = float_of(bits_of(sum) - ((uint32_t)power << 23));
    const float ratio = (rest - 1) / (rest + 1), square = ratio * ratio;
    const float series = square * (2.0f / 3 + square * (2.0f / 5 + square * (2.0f / 7 + square * (2.0f / 9))));
    return (float)power * 0.6931472f + (2 * ratio + (ratio * series + lost));
}

INLINED float normalized(float value, Scaling by, int method) {
    const float scaled = (value - by.shift - by.remainder) / by.divisor;
    if (method == LOG1P)
        return (copysignf(log_of_one_plus(fabsf(scaled)), scaled) - by.mean_log1p) / by.std_log1p;
    if (method == LOG_POSITIVE) return log_of_one_plus(scaled <= 0 ? 0 : scaled);
    return method == LINEAR ? scaled : method == CONSTANT ? 0 : value;
}

/* Returns whether a finite value overflowed. */
INLINED int normalize_by(const float *restrict values, size_t count, Scaling by, int method, float blank,
                         float *restrict out) {
    int overflowed = 0;
    for (size_t n = 0; n < count; n++) {
        const float result = normalized(values[n], by, method);
        overflowed |= is_missing(result) & !is_missing(values[n]);
        out[n] = is_missing(values[n]) ? blank : result;
    }
    return overflowed;
}

INLINED int normalize(const float *values, size_t count, Scaling by, float blank, float *out) {
    switch ((int)by.method) { /* a constant method lets the compiler vectorize the loop */
    case LINEAR: return normalize_by(values, count, by, LINEAR, blank, out);
    case LOG1P: return normalize_by(values, count, by, LOG1P, blank, out);
    case LOG_POSITIVE: return normalize_by(values, count, by, LOG_POSITIVE, blank, out);
    case CONSTANT: return normalize_by(values, count, by, CONSTANT, blank, out);
    default: return normalize_by(values, count, by, UNCHANGED, blank, out);
    }
}

/* Copies `count` of a patch's items, from its cell `first` on. The patch wraps around in x. */
INLINED void cut(Plane plane, size_t item, size_t width, size_t row_length, size_t first, size_t count,
                 uint8_t *out) {
    for (size_t y = first / width, x = first % width; count;) {
        const size_t col = plane.col + x - (plane.col + x < row_length ? 0 : row_length);
        size_t run = width - x < row_length - col ? width - x : row_length - col;
        run = run < count ? run : count;
        memcpy(out, (const uint8_t *)(intptr_t)plane.address + (y * row_length + col) * item, run * item);
        out += run * item, count -= run, x += run;
        if (x == width) x = 0, y++;
    }
}

INLINED void dequantize(const uint16_t *restrict codes, size_t count, Plane plane, float *restrict values) {
    for (size_t n = 0; n < count; n++) {
        const int32_t code = codes[n];
        const float value = (float)(plane.low + code * plane.step);
        values[n] = code == MISSING_CODE ? NAN : code == ZERO_CODE ? 0 : value;
    }
}

INLINED void interleave(const float made[][PIECE], size_t count, size_t channels, size_t stride, float *restrict out) {
    for (size_t n = 0; n < count; n++)
        for (size_t channel = 0; channel < channels; channel++) out[n * stride + channel] = made[channel][n];
}

/* Puts the pieces of a few channels side by side. Constant numbers let the compiler vectorize it. */
INLINED void put_last(const float made[][PIECE], size_t count, size_t channels, size_t stride, float *out) {
    if (stride == 2) interleave(made, count, 2, 2, out);
    else if (stride == 3) interleave(made, count, 3, 3, out);
    else if (stride == GROUP) interleave(made, count, GROUP, GROUP, out);
    else if (channels == GROUP) interleave(made, count, GROUP, stride, out);
    else interleave(made, count, channels, stride, out);
}

/* `planes` is (patch, channel). `out` is (patch, channel, y, x), or (patch, y, x, channel). With a `mask`, which
 * is laid out alike, a missing value becomes 0, and otherwise NaN. Returns whether a finite value overflowed. */
VECTORIZED int64_t make_patches(const Plane *planes, size_t patches, size_t channels, size_t height, size_t width,
                                size_t row_length, size_t item, const Scaling *scalings, size_t channels_last,
                                float *out, uint8_t *mask) {
    const size_t cells = height * width, stride = channels_last ? channels : 1;
    /* Channels that are interleaved take turns, so that their part of `out` stays in the cache. */
    const size_t at_once = stride > 1 ? PIECE : cells;
    float gathered[PIECE], made[GROUP][PIECE];
    uint16_t codes[PIECE];
    int overflowed = 0;
    for (size_t patch = 0; patch < patches; patch++)
        for (size_t part = 0; part < cells; part += at_once)
            for (size_t channel = 0; channel < channels; channel++)
                for (size_t first = part; first < part + at_once && first < cells; first += PIECE) {
                    const Plane plane = planes[patch * channels + channel];
                    const size_t count = cells - first < PIECE ? cells - first : PIECE;
                    const size_t at = patch * channels * cells + (stride > 1 ? channel : channel * cells) + first * stride;
                    const void *stored = item == 2 ? (void *)codes : (void *)gathered;
                    if (width == row_length && plane.col == 0)
                        stored = (const uint8_t *)(intptr_t)plane.address + first * item;
                    else
                        cut(plane, item, width, row_length, first, count, (uint8_t *)stored);
                    if (item == 2) dequantize(stored, count, plane, gathered);
                    const float *values = item == 2 ? gathered : stored;
                    const size_t turn = channel % GROUP;
                    overflowed |= normalize(values, count, scalings[channel], mask ? 0 : NAN, stride > 1 ? made[turn] : out + at);
                    if (stride > 1 && (turn == GROUP - 1 || channel == channels - 1))
                        put_last(made, count, turn + 1, stride, out + at - turn);
                    for (size_t n = 0; mask && n < count; n++) mask[at + n * stride] = !is_missing(values[n]);
                }
    return overflowed;
}
