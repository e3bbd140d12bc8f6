/* The loops that every value of an archive goes through. Each has a NumPy twin that is used where this
 * file could not be compiled, and tests/test_native.py holds the two together.
 *
 * The order of all arithmetic is written out, so the result is the same for any instruction set. */

#include "vectors.h"

#define LANES 16

typedef struct {
    double weight, mean, m2;
} Moments;

typedef struct {
    double count, origin, total, squares; /* of the distances from origin */
    float low, high;
} Sums;

INLINED float value_at(const float *row, const float *before, size_t n) {
    return before ? row[n] - before[n] : row[n];
}

/* Sums about one of the values do not cancel, and are exactly 0 for a constant row. */
INLINED Sums sums_of(const float *row, const float *before, size_t width, int masked) {
    size_t first = 0;
    while (masked && first < width - 1 && !isfinite(value_at(row, before, first))) first++;
    const float origin = value_at(row, before, first);
    double total[LANES] = {0}, squares[LANES] = {0};
    float low[LANES], high[LANES];
    int32_t missing[LANES] = {0};
    for (int lane = 0; lane < LANES; lane++) low[lane] = high[lane] = origin;

#define ADD(lane, n)                                        \
    {                                                       \
        float value = value_at(row, before, n);             \
        if (masked) {                                       \
            const int absent = is_missing(value);           \
            missing[lane] += absent;                        \
            value = absent ? origin : value;                \
        }                                                   \
        const double apart = (double)value - origin;        \
        total[lane] += apart;                               \
        squares[lane] += apart * apart;                     \
        low[lane] = value < low[lane] ? value : low[lane];  \
        high[lane] = value > high[lane] ? value : high[lane]; \
    }
    size_t start = 0;
    for (; start + LANES <= width; start += LANES) {
        fetch_ahead(row + start);
        if (before) fetch_ahead(before + start);
#pragma GCC unroll 1
        for (int lane = 0; lane < LANES; lane++) ADD(lane, start + lane)
    }
    for (size_t lane = 0; start + lane < width; lane++) ADD(lane, start + lane)

    Sums sums = {(double)width, origin, 0, 0, origin, origin};
    for (int lane = 0; lane < LANES; lane++) {
        sums.count -= missing[lane];
        sums.total += total[lane];
        sums.squares += squares[lane];
        sums.low = low[lane] < sums.low ? low[lane] : sums.low;
        sums.high = high[lane] > sums.high ? high[lane] : sums.high;
    }
    return sums;
}

INLINED void merge(Moments *into, double weight, double mean, double m2) {
    if (weight == 0) return;
    const double both = into->weight + weight, apart = mean - into->mean, share = weight / both;
    into->m2 += m2 + apart * apart * into->weight * share;
    into->mean += apart * share;
    into->weight = both;
}

/* `frame` has a count, an origin, the sums of the distances from that and of their squares, and the extremes. */
INLINED void add_row(double *frame, Sums row) {
    if (frame[0] == 0) frame[1] = row.origin, frame[2] = frame[3] = 0, frame[4] = row.low, frame[5] = row.high;
    const double apart = row.origin - frame[1];
    frame[0] += row.count;
    frame[2] += row.total + row.count * apart;
    frame[3] += row.squares + apart * (2 * row.total + row.count * apart);
    frame[4] = row.low < frame[4] ? row.low : frame[4];
    frame[5] = row.high > frame[5] ? row.high : frame[5];
}

/* Of the finite values of `rows`, or of `rows - before`. Row n has the weight area[n % height].
 * `out` takes the plain moments and the weighted ones. `frames` takes the sums of every
 * `height` rows, as (frame, 6), which depend on no other frame. */
VECTORIZED void row_moments(const float *rows, const float *before, size_t count, size_t width,
                            const double *area, size_t height, double *out, double *frames) {
    Moments plain = {0, 0, 0}, weighted = {0, 0, 0};
    double base = 0; /* means are merged as distances from it, which keeps their last digits */
    int masked = 0; /* a row with missing values mostly follows another */
    for (size_t n = 0; n < count; n++) {
        const float *row = rows + n * width, *earlier = before ? before + n * width : NULL;
        Sums sums = {0, 0, NAN, 0, 0, 0};
        if (!masked) sums = earlier ? sums_of(row, earlier, width, 0) : sums_of(row, NULL, width, 0);
        if (!isfinite(sums.total)) sums = earlier ? sums_of(row, earlier, width, 1) : sums_of(row, NULL, width, 1);
        masked = sums.count < width;
        double *frame = frames + n / height * 6;
        if (n % height == 0) frame[0] = 0;
        if (sums.count == 0) continue;
        add_row(frame, sums);
        if (plain.weight == 0) base = sums.origin;
        const double shift = sums.total / sums.count, m2 = fmax(sums.squares - sums.total * shift, 0);
        const double weight = area[n % height];
        merge(&plain, sums.count, sums.origin - base + shift, m2);
        merge(&weighted, sums.count * weight, sums.origin - base + shift, m2 * weight);
    }
    plain.mean += base;
    weighted.mean += weighted.weight > 0 ? base : 0;
    const double found[] = {plain.weight, plain.mean, plain.m2, weighted.weight, weighted.mean, weighted.m2};
    for (int n = 0; n < 6; n++) out[n] = found[n];
}

/* As row_moments, where each cell has a weight of its own and `area` is (height, width). `out` takes the sums
 * of the weights, and of the weighted distances from `origin` and their squares. */
VECTORIZED void cell_sums(const float *rows, const float *before, size_t count, size_t width, const double *area,
                          size_t height, double origin, double *out) {
    double weights[LANES] = {0}, total[LANES] = {0}, squares[LANES] = {0};
    for (size_t n = 0; n < count; n++) {
        const float *row = rows + n * width, *earlier = before ? before + n * width : NULL;
        const double *own = area + n % height * width;
#define WEIGH(lane, at, from)                                                                       \
    {                                                                                               \
        const double value = value_at(row, from, at), whole = own[at], distance = value - origin;   \
        const int valid = fabs(value) < INFINITY;                                                   \
        const double weight = valid ? whole : 0, apart = valid ? distance : 0;                      \
        weights[lane] += weight;                                                                    \
        total[lane] += weight * apart;                                                              \
        squares[lane] += weight * apart * apart;                                                    \
    }
        size_t start = 0;
        for (; earlier && start + LANES <= width; start += LANES) {
#pragma GCC unroll 1
            for (int lane = 0; lane < LANES; lane++) WEIGH(lane, start + lane, earlier)
        }
        for (; start + LANES <= width; start += LANES) {
#pragma GCC unroll 1
            for (int lane = 0; lane < LANES; lane++) WEIGH(lane, start + lane, NULL)
        }
        for (size_t lane = 0; start + lane < width; lane++) WEIGH(lane, start + lane, earlier)
    }
    out[0] = out[1] = out[2] = 0;
    for (int lane = 0; lane < LANES; lane++) out[0] += weights[lane], out[1] += total[lane], out[2] += squares[lane];
}

void mark_keys(const uint32_t *bits, size_t count, uint8_t *used) {
#pragma GCC unroll 8
    for (size_t n = 0; n < count; n++) used[bits[n] >> 16] = 1;
}

INLINED void tally_one(uint32_t bits, const int32_t *shifts, size_t extra, uint64_t one, uint64_t *tallies) {
    tallies[shifts ? (int64_t)(bits >> (16 - extra)) + shifts[bits >> 16] : bits >> 16] += one + bits;
}

INLINED void tally_all(const uint32_t *bits, size_t count, const int32_t *shifts, size_t extra, uint64_t one,
                       uint64_t *tallies) {
    size_t start = 0;
    for (; start + LANES <= count; start += LANES) {
        fetch_ahead(bits + start);
#pragma GCC unroll 16
        for (int lane = 0; lane < LANES; lane++) tally_one(bits[start + lane], shifts, extra, one, tallies);
    }
    for (; start < count; start++) tally_one(bits[start], shifts, extra, one, tallies);
}

/* Adds `one` and its own bits to each value's bin. See stats/histogram.py. */
void tally(const uint32_t *bits, size_t count, const int32_t *shifts, size_t extra, uint64_t one, uint64_t *tallies) {
    if (shifts) tally_all(bits, count, shifts, extra, one, tallies);
    else tally_all(bits, count, NULL, 0, one, tallies);
}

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
