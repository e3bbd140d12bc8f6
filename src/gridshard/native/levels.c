/* Interpolation from model levels. transforms/to_levels/interpolation.py has the same in NumPy. */

#include <stddef.h>
#include <stdint.h>

/* Level k lies at a[k] + b[k] * surface, which grows with k. `planes` has the address of each level's values.
   A cell of `result` is left as it is where the target lies outside its column. */
void at_model_level(const int64_t *planes, const float *a, const float *b, size_t levels, const float *surface,
                    size_t cells, float target, float *result) {
    size_t k = 0; /* the search starts from the last cell's level, which is mostly this one's too */
    for (size_t cell = 0; cell < cells; cell++) {
        float ground = surface[cell];
        while (k > 0 && a[k] + b[k] * ground >= target) k--;
        while (k + 2 < levels && a[k + 1] + b[k + 1] * ground < target) k++;
        float first = a[k] + b[k] * ground, second = a[k + 1] + b[k + 1] * ground;
        if (first <= target && target <= second) {
            float one = ((const float *)planes[k])[cell], other = ((const float *)planes[k + 1])[cell];
            result[cell] = one + (target - first) / (second - first) * (other - one);
        }
    }
}
