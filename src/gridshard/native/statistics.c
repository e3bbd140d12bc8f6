/* The statistics pass: moments and histograms. The twins are in stats/moments.py and stats/histogram.py.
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

/* The Sums of a row while it is read, with every 16th value in one lane. Sums about one of the values do not
 * cancel, and are exactly 0 for a constant row. */
typedef struct {
    double total[LANES], squares[LANES];
    float low[LANES], high[LANES];
} Lanes;

typedef struct {
    Moments plain, weighted;
    double base; /* means are merged as distances from it, which keeps their last digits */
} Totals;

typedef struct {
    uint64_t *tallies;     /* NULL if no histogram is wanted */
    const int32_t *shifts; /* NULL if a bin is a value's top 16 bits */
    size_t extra;
} Bins;

enum { NO_BINS, COARSE_BINS, FINE_BINS };

INLINED int kind_of(Bins bins) { return !bins.tallies ? NO_BINS : bins.shifts ? FINE_BINS : COARSE_BINS; }

/* Adds `one` and its own bits to a value's bin. */
INLINED void tally_one(const float *value, Bins bins, int kind, uint64_t one) {
    const uint32_t bits = *(const volatile Bits *)value; /* or it would be picked out of a vector, slowly */
    bins.tallies[kind == FINE_BINS ? (int64_t)(bits >> (16 - bins.extra)) + bins.shifts[bits >> 16] : bits >> 16] +=
        one + bits;
}

INLINED void tally_lanes(const float *values, Bins bins, int kind, uint64_t one) {
#pragma GCC unroll 8 /* unrolled whole, GCC also copies each tally to the stack */
    for (int lane = 0; lane < LANES; lane++) tally_one(values + lane, bins, kind, one);
}

INLINED void tally_all(const float *values, size_t count, Bins bins, int kind, uint64_t one) {
    size_t start = 0;
    for (; start + LANES <= count; start += LANES) fetch_ahead(values + start), tally_lanes(values + start, bins, kind, one);
    for (; start < count; start++) tally_one(values + start, bins, kind, one);
}

void tally(const float *values, size_t count, uint64_t *tallies, const int32_t *shifts, size_t extra, uint64_t one) {
    const Bins bins = {tallies, shifts, extra};
    if (shifts) tally_all(values, count, bins, FINE_BINS, one);
    else tally_all(values, count, bins, COARSE_BINS, one);
}

void mark_keys(const uint32_t *bits, size_t count, uint8_t *used) {
#pragma GCC unroll 8
    for (size_t n = 0; n < count; n++) used[bits[n] >> 16] = 1;
}

INLINED float value_at(const float *row, const float *before, size_t n) {
    return before ? row[n] - before[n] : row[n];
}

INLINED void start_lanes(Lanes *lanes, float origin) {
    for (int lane = 0; lane < LANES; lane++) {
        lanes->total[lane] = lanes->squares[lane] = 0;
        lanes->low[lane] = lanes->high[lane] = origin;
    }
}

INLINED void add_to_lane(Lanes *lanes, size_t lane, float value, float origin) {
    const double apart = (double)value - origin;
    lanes->total[lane] += apart;
    lanes->squares[lane] += apart * apart;
    lanes->low[lane] = value < lanes->low[lane] ? value : lanes->low[lane];
    lanes->high[lane] = value > lanes->high[lane] ? value : lanes->high[lane];
}

/* Halving takes four vector steps, where one lane after another would take as long as a short row. */
INLINED void fold_lanes(Lanes *lanes, int half) {
#pragma GCC unroll 1
    for (int lane = 0; lane < half; lane++) {
        lanes->total[lane] += lanes->total[lane + half];
        lanes->squares[lane] += lanes->squares[lane + half];
        lanes->low[lane] = lanes->low[lane + half] < lanes->low[lane] ? lanes->low[lane + half] : lanes->low[lane];
        lanes->high[lane] = lanes->high[lane + half] > lanes->high[lane] ? lanes->high[lane + half] : lanes->high[lane];
    }
}

INLINED Sums sums_of_lanes(Lanes *lanes, size_t count, float origin) {
    fold_lanes(lanes, 8), fold_lanes(lanes, 4), fold_lanes(lanes, 2), fold_lanes(lanes, 1);
    return (Sums){(double)count, origin, lanes->total[0], lanes->squares[0], lanes->low[0], lanes->high[0]};
}

/* Of the finite values of `row`, or of `row - before`. */
INLINED Sums finite_sums(const float *row, const float *before, size_t width) {
    size_t first = 0, start = 0, count = width;
    while (first < width - 1 && is_missing(value_at(row, before, first))) first++;
    const float origin = value_at(row, before, first);
    int32_t missing[LANES] = {0};
    Lanes lanes;
    start_lanes(&lanes, origin);
#define ADD_FINITE(lane)                                                       \
    {                                                                          \
        const float value = value_at(row, before, start + lane);               \
        missing[lane] += is_missing(value);                                    \
        add_to_lane(&lanes, lane, is_missing(value) ? origin : value, origin); \
    }
    for (; start + LANES <= width; start += LANES) {
        fetch_ahead((before ? before : row) + start);
#pragma GCC unroll 1
        for (int lane = 0; lane < LANES; lane++) ADD_FINITE(lane)
    }
    for (size_t lane = 0; start + lane < width; lane++) ADD_FINITE(lane)
    for (int lane = 0; lane < LANES; lane++) count -= missing[lane];
    return sums_of_lanes(&lanes, count, origin);
}

/* The sums of a row and of its changes, and its tallies, in one loop. The tallies keep the CPU's integer units
 * busy while its vector units add. A missing value leaves a total that is not finite. */
INLINED void full_sums(const float *row, const float *before, size_t width, Bins bins, int kind, uint64_t one,
                       Sums *sums) {
    const float origin = row[0], first_change = row[0] - before[0];
    Lanes values, changes;
    start_lanes(&values, origin), start_lanes(&changes, first_change);
    size_t start = 0;
#define ADD_BOTH(lane)                                                                       \
    {                                                                                        \
        add_to_lane(&values, lane, row[start + lane], origin);                               \
        add_to_lane(&changes, lane, row[start + lane] - before[start + lane], first_change); \
    }
    for (; start + LANES <= width; start += LANES) {
        fetch_ahead(row + start), fetch_ahead(before + start);
#pragma GCC unroll 1
        for (int lane = 0; lane < LANES; lane++) ADD_BOTH(lane)
        if (kind != NO_BINS) tally_lanes(row + start, bins, kind, one);
    }
    for (size_t lane = 0; start + lane < width; lane++) ADD_BOTH(lane)
    if (kind != NO_BINS) tally_all(row + start, width - start, bins, kind, one);
    sums[0] = sums_of_lanes(&values, width, origin), sums[1] = sums_of_lanes(&changes, width, first_change);
}

INLINED void merge(Moments *into, double weight, double mean, double m2) {
    if (weight == 0) return;
    const double both = into->weight + weight, apart = mean - into->mean, share = weight / both;
    into->m2 += m2 + apart * apart * into->weight * share;
    into->mean += apart * share;
    into->weight = both;
}

/* `frame` has a count, an origin, the sums of the distances from that and of their squares, and the extremes. */
INLINED void add_to_frame(double *frame, Sums row) {
    if (frame[0] == 0) frame[1] = row.origin, frame[2] = frame[3] = 0, frame[4] = row.low, frame[5] = row.high;
    const double apart = row.origin - frame[1];
    frame[0] += row.count;
    frame[2] += row.total + row.count * apart;
    frame[3] += row.squares + apart * (2 * row.total + row.count * apart);
    frame[4] = row.low < frame[4] ? row.low : frame[4];
    frame[5] = row.high > frame[5] ? row.high : frame[5];
}

INLINED void add_to_totals(Totals *totals, Sums row, double weight) {
    if (totals->plain.weight == 0) totals->base = row.origin;
    const double shift = row.total / row.count, m2 = row.squares - row.total * shift;
    const double mean = row.origin - totals->base + shift, spread = m2 > 0 ? m2 : 0;
    merge(&totals->plain, row.count, mean, spread);
    merge(&totals->weighted, row.count * weight, mean, spread * weight);
}

/* The moments of the finite values of `rows` and, unless `before` is NULL, of `rows - before`. Row n has the
 * weight area[n % height]. For each of the two, `out` takes the plain moments and the weighted ones, and
 * `frames` takes the sums of every `height` rows, as (frame, 6), which depend on no other frame.
 * Unless `tallies` is NULL, this also does what `tally` does. */
VECTORIZED void row_moments(const float *rows, const float *before, size_t count, size_t width, const double *area,
                            size_t height, Moments *out, double *frames, uint64_t *tallies, const int32_t *shifts,
                            size_t extra, uint64_t one) {
    const Bins bins = {tallies, shifts, extra};
    const int kind = kind_of(bins), measured = before ? 2 : 1;
    Totals totals[2] = {0};
    int has_missing = 0; /* a row with missing values mostly follows another */
    for (size_t n = 0, y = 0, frame = 0; n < count; n++) {
        const float *row = rows + n * width, *earlier = before ? before + n * width : row;
        Sums sums[2];
        if (has_missing) {
            if (tallies) tally(row, width, tallies, shifts, extra, one);
        } else {
            if (kind == FINE_BINS) full_sums(row, earlier, width, bins, FINE_BINS, one, sums);
            else if (kind == COARSE_BINS) full_sums(row, earlier, width, bins, COARSE_BINS, one, sums);
            else full_sums(row, earlier, width, bins, NO_BINS, one, sums);
            has_missing = !isfinite(sums[0].total) || !isfinite(sums[1].total);
        }
        if (has_missing) {
            sums[0] = finite_sums(row, NULL, width);
            if (before) sums[1] = finite_sums(row, before + n * width, width);
            has_missing = sums[measured - 1].count < width;
        }
        for (int which = 0; which < measured; which++) {
            if (sums[which].count == 0) continue;
            add_to_frame(frames + (which * (count / height) + frame) * 6, sums[which]);
            add_to_totals(totals + which, sums[which], area[y]);
        }
        if (++y == height) y = 0, frame++;
    }
    for (int which = 0; which < measured; which++) {
        Totals own = totals[which];
        own.plain.mean += own.base;
        own.weighted.mean += own.weighted.weight > 0 ? own.base : 0;
        out[2 * which] = own.plain, out[2 * which + 1] = own.weighted;
    }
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
