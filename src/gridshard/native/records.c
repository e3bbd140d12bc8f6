/* The loops over a batch's records. In Python, each small record would take the GIL from the training loop.
 * Their twins are in layouts/tfrecord/samples.py and records/example.py. */

#define _FILE_OFFSET_BITS 64

#include <unistd.h>

#include "vectors.h"

typedef struct __attribute__((packed)) {
    uint64_t offset;
    uint32_t size, framed, crc32;
} IndexRow; /* INDEX of records/shards.py */

typedef struct {
    int64_t head;   /* bytes before the value */
    int64_t size;   /* of the value; 0 for an integer, whose length ends the head */
    int64_t target; /* the address of the batch's array */
    int64_t is_half; /* the value is float16, and the array float32 */
} Column;

/* Of two polynomials over GF(2), modulo that of CRC-32. The highest bit is the constant term. */
static uint32_t product(uint32_t one, uint32_t other) {
    uint32_t result = 0;
    for (int bit = 31; bit >= 0; bit--) {
        result ^= other & -(one >> bit & 1);
        other = other >> 1 ^ (0xEDB88320 & -(other & 1));
    }
    return result;
}

/* Reads pieces end to end. Returns the CRC-32 that they should have together, or -1 if a read fell short. */
int64_t read_pieces(const int32_t *files, const IndexRow *index, size_t count, uint8_t *out) {
    uint32_t powers[32] = {1u << 23}, expected = 0; /* what 1, 2, 4, ... more bytes multiply a checksum by */
    for (int bit = 1; bit < 32; bit++) powers[bit] = product(powers[bit - 1], powers[bit - 1]);
    for (size_t n = 0; n < count; out += index[n++].size) {
        if (pread(files[n], out, index[n].size, (off_t)index[n].offset) != (ssize_t)index[n].size) return -1;
        for (uint32_t rest = index[n].size, bit = 0; rest; rest >>= 1, bit++)
            if (rest & 1) expected = product(expected, powers[bit]);
        expected ^= index[n].crc32;
    }
    return expected;
}

/* Copies each record's values to its row of the columns. Returns how many records had just those features. */
int64_t unpack_records(const uint8_t *content, const int64_t *starts, const int64_t *ends, const int64_t *rows,
                       size_t count, const Column *columns, size_t width) {
    for (size_t n = 0; n < count; n++) {
        int64_t at = starts[n];
        for (const Column *column = columns; column < columns + width; column++) {
            uint8_t *target = (uint8_t *)(intptr_t)column->target;
            if ((at += column->head) > ends[n]) return n;
            const int64_t size = column->size ? column->size : content[at - 1];
            if (at + size > ends[n] || (!column->size && size > 10)) return n;
            if (column->is_half) {
                from_float16(content + at, size / 2, (float *)(target + rows[n] * size * 2));
            } else if (column->size) {
                memcpy(target + rows[n] * size, content + at, size);
            } else {
                uint64_t value = 0;
                for (int digit = 0; digit < size; digit++)
                    value |= (uint64_t)(content[at + digit] & 127) << 7 * digit;
                memcpy(target + rows[n] * 8, &value, 8);
            }
            at += size;
        }
        if (at != ends[n]) return n;
    }
    return count;
}
