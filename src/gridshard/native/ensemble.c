/* An ensemble's mean, variance and fair CRPS in each cell. scores/ensemble.py has the same in NumPy. */

#include "vectors.h"

enum { CELLS_AT_ONCE = 256 }; /* so that all the members of those cells stay in the fastest cache */

/* `members` has the address of each member's values. There are two or more. */
VECTORIZED void ensemble_maps(const int64_t *members, size_t count, const float *truth, size_t cells,
                              float *restrict mean, float *restrict variance, float *restrict crps) {
    for (size_t first = 0; first < cells; first += CELLS_AT_ONCE) {
        size_t length = cells - first < CELLS_AT_ONCE ? cells - first : CELLS_AT_ONCE;
        double total[CELLS_AT_ONCE] = {0}, apart[CELLS_AT_ONCE] = {0};
        float off[CELLS_AT_ONCE] = {0}, squares[CELLS_AT_ONCE] = {0};
        for (size_t m = 0; m < count; m++) {
            const float *one = (const float *)members[m] + first;
            float from_others[CELLS_AT_ONCE] = {0};
            for (size_t n = 0; n < m; n++) {
                const float *other = (const float *)members[n] + first;
                for (size_t i = 0; i < length; i++) from_others[i] += fabsf(one[i] - other[i]);
            }
            for (size_t i = 0; i < length; i++) {
                total[i] += one[i];
                off[i] += fabsf(one[i] - truth[first + i]);
                apart[i] += from_others[i];
            }
        }
        for (size_t i = 0; i < length; i++) mean[first + i] = total[i] / count;
        for (size_t m = 0; m < count; m++) {
            const float *one = (const float *)members[m] + first;
            for (size_t i = 0; i < length; i++) squares[i] += (one[i] - mean[first + i]) * (one[i] - mean[first + i]);
        }
        for (size_t i = 0; i < length; i++) {
            variance[first + i] = squares[i] / (count - 1);
            crps[first + i] = (off[i] - apart[i] / (count - 1)) / count;
        }
    }
}
