/* Deflate (RFC 1951) without a search for repeats: each byte becomes its Huffman code. See records/deflate.py.
 *
 * The vector loop and the plain one write the same bits. */

#include "vectors.h"

#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 8
#include <immintrin.h>
#define HAS_VECTOR_LOOP
#endif

#define BLOCK_BYTES (1 << 17) /* each block has a code of its own */
#define PROBES 32             /* short stretches from all over a block, by which it is judged */
#define PROBE_BYTES 128
#define MOST_REPEATS 16 /* of four bytes, among the probes; a search then seldom saves 2% */
#define GOLDEN_RATIO 633 /* in 1024ths, less one; its multiples spread evenly */
#define PRIOR 6         /* added to each count, since any byte may occur outside the probes */

enum { END_OF_BLOCK = 256, SYMBOLS, SHORTEST = 2, LONGEST = 12 }; /* four codes have 8 to 48 bits */

typedef uint16_t Code; /* its length, above its LONGEST bits */

typedef struct {
    uint8_t *out;
    uint64_t pending, filled; /* the bits of the byte at `out`, and how many they are */
} Stream;

INLINED void put(Stream *to, uint64_t bits, uint64_t length) {
    to->pending |= bits << to->filled, to->filled += length;
    memcpy(to->out, &to->pending, 8);
    to->out += to->filled / 8, to->pending >>= to->filled / 8 * 8, to->filled %= 8;
}

INLINED void put_code(Stream *to, Code code) { put(to, code % (1 << LONGEST), code >> LONGEST); }

/* Deflate writes a Huffman code from its highest bit. */
INLINED uint32_t reversed(uint32_t bits, int length) {
    bits = (bits & 0x5555) << 1 | (bits >> 1 & 0x5555), bits = (bits & 0x3333) << 2 | (bits >> 2 & 0x3333);
    bits = (bits & 0x0F0F) << 4 | (bits >> 4 & 0x0F0F), bits = (bits & 0x00FF) << 8 | bits >> 8;
    return bits >> (16 - length);
}

/* Whether over 1% of the block's words equal the one before, as under a mask, which the probes may miss. */
INLINED int has_runs(const uint8_t *block, size_t size) {
    uint32_t equal = 0;
    for (size_t n = 0; n + 1 < size / 4; n++) {
        uint32_t word, next;
        memcpy(&word, block + 4 * n, 4), memcpy(&next, block + 4 * n + 4, 4);
        equal += word == next;
    }
    return equal > size / 4 / 100;
}

/* Counts the probes' bytes. Returns 0 if they have too many repeats. */
INLINED int probe(const uint8_t *block, size_t size, uint32_t *counts) {
    uint32_t seen[1 << 13] = {0}, repeats = 0;
    for (size_t n = 0; n < PROBES && repeats <= MOST_REPEATS; n++) {
        /* Each lies at another place in its share of the block, or all might fall on the same columns of a grid. */
        const size_t share = (size - PROBE_BYTES - 3) / PROBES;
        const uint8_t *stretch = block + n * share + (n + 1) * GOLDEN_RATIO % 1024 * share / 1024;
        for (size_t at = 0; at < PROBE_BYTES; at++) {
            uint32_t word;
            memcpy(&word, stretch + at, 4);
            uint32_t *slot = seen + (word * 2654435761u >> 19);
            repeats += *slot == word, *slot = word, counts[stretch[at]]++;
        }
    }
    return repeats <= MOST_REPEATS;
}

/* The symbols from the rarest to the commonest, by a radix sort. */
INLINED void sort_by_count(const uint32_t *counts, int *sorted) {
    int before[SYMBOLS];
    for (int n = 0; n < SYMBOLS; n++) sorted[n] = n;
    for (int shift = 0; shift < 14; shift += 7) {
        int starts[129] = {0};
        memcpy(before, sorted, sizeof before);
        for (int n = 0; n < SYMBOLS; n++) starts[(counts[n] >> shift & 127) + 1]++;
        for (int n = 0; n < 128; n++) starts[n + 1] += starts[n];
        for (int n = 0; n < SYMBOLS; n++) sorted[starts[counts[before[n]] >> shift & 127]++] = before[n];
    }
}

/* Huffman's algorithm. The leaves come first in `weights`, and each merged node is heavier than the last. */
INLINED void code_lengths(const uint32_t *counts, int *lengths) {
    enum { NODES = 2 * SYMBOLS - 1 };
    int sorted[SYMBOLS], parents[NODES], depths[NODES];
    uint32_t weights[NODES] = {0};
    sort_by_count(counts, sorted);
    for (int n = 0; n < SYMBOLS; n++) weights[n] = counts[sorted[n]] + PRIOR;
    for (int node = SYMBOLS, leaf = 0, merged = SYMBOLS; node < NODES; node++)
        for (int side = 0; side < 2; side++) {
            const int takes_leaf = leaf < SYMBOLS && (merged == node || weights[leaf] <= weights[merged]);
            const int child = takes_leaf ? leaf++ : merged++;
            weights[node] += weights[child], parents[child] = node;
        }
    depths[NODES - 1] = 0;
    for (int n = NODES - 2; n >= 0; n--) depths[n] = depths[parents[n]] + 1;
    for (int n = 0; n < SYMBOLS; n++) lengths[sorted[n]] = depths[n];
}

/* The codes that deflate gives these lengths. Returns 0 if one is too short or too long for the loops. */
INLINED int canonical_codes(const int *lengths, Code *codes) {
    uint32_t of_length[LONGEST + 1] = {0}, next[LONGEST + 1] = {0};
    for (int n = 0; n < SYMBOLS; n++) {
        if (lengths[n] < SHORTEST || lengths[n] > LONGEST) return 0;
        of_length[lengths[n]]++;
    }
    for (int length = 1; length <= LONGEST; length++) next[length] = 2 * (next[length - 1] + of_length[length - 1]);
    for (int n = 0; n < SYMBOLS; n++) codes[n] = lengths[n] << LONGEST | reversed(next[lengths[n]]++, lengths[n]);
    return 1;
}

/* Begins a block with these lengths, which are written in four bits each. */
INLINED void put_header(Stream *to, const int *lengths) {
    put(to, 0, 1), put(to, 2, 2);                              /* it is not the last, and has its own code */
    put(to, SYMBOLS - 257, 5), put(to, 2 - 1, 5), put(to, 19 - 4, 4); /* how many lengths of each kind follow */
    for (int n = 0; n < 19; n++) put(to, n < 3 ? 0 : 4, 3);   /* the first three stand for runs of lengths */
    for (int n = 0; n < SYMBOLS; n++) put(to, reversed(lengths[n], 4), 4);
    for (int n = 0; n < 2; n++) put(to, reversed(1, 4), 4); /* a complete code for distances, which is not used */
}

/* This loop keeps the newest bits at the top of a word, so that a shift and an `or` add a code. An entry of `table`
 * has its code at the top, and its length in the lowest byte, below the 55 bits that are ever written out.
 * Entries are added whole, so only the lowest bytes of `length` and `filled` count. */
INLINED void put_bytes(Stream *to, const uint8_t *bytes, size_t count, const Code *codes) {
    uint64_t table[END_OF_BLOCK];
    for (int n = 0; n < END_OF_BLOCK; n++) {
        const uint64_t length = codes[n] >> LONGEST;
        table[n] = (uint64_t)codes[n] << (64 - length) | length;
    }
    uint64_t top = to->pending << 1 << (63 - to->filled), filled = to->filled;
    uint8_t *out = to->out;
    size_t start = 0;
#pragma GCC unroll 4
    for (; start < count / 4 * 4; start += 4) {
        uint64_t four = table[bytes[start]], length = four;
        for (int n = 1; n < 4; n++) {
            const uint64_t entry = table[bytes[start + n]];
            four = four >> entry % 64 | entry, length += entry;
        }
        top = top >> length % 64 | four, filled = filled % 8 + length;
        const uint64_t bits = top >> -filled % 64;
        memcpy(out, &bits, 8), out += (uint8_t)filled / 8;
    }
    *to = (Stream){out, top >> 1 >> (63 - filled % 8), filled % 8};
    for (; start < count; start++) put_code(to, codes[bytes[start]]);
}

#ifdef HAS_VECTOR_LOOP
#define WITH_VBMI2 __attribute__((target("avx512f,avx512bw,avx512vbmi2,popcnt")))
#define AT_ONCE 32 /* vectors; two short loops over them keep the CPU busier than one long loop */
/* The lanes move up, and the last ones of `before` come in. */
#define SHIFT_IN(lanes, before, by) (Lanes64) _mm512_alignr_epi64((__m512i)(lanes), (__m512i)(before), 8 - by)

typedef uint16_t Lanes16 __attribute__((vector_size(64)));
typedef uint32_t Lanes32 __attribute__((vector_size(64)));
typedef uint64_t Lanes64 __attribute__((vector_size(64)));

/* Each of eight lanes gets the joined codes of four bytes, and their length. */
WITH_VBMI2 INLINED void join_fours(const uint8_t *bytes, const __m512i *codes, Lanes64 *fours, Lanes64 *length) {
    const __m512i symbols = _mm512_cvtepu8_epi16(_mm256_loadu_si256((const void *)bytes));
    const __mmask32 odd = _mm512_test_epi16_mask(symbols, _mm512_set1_epi16(64));
    const __mmask32 upper = _mm512_test_epi16_mask(symbols, _mm512_set1_epi16(128));
#define QUARTER(n) _mm512_permutex2var_epi16(codes[2 * n], symbols, codes[2 * n + 1])
    const Lanes16 found = (Lanes16)_mm512_mask_blend_epi16(upper, _mm512_mask_blend_epi16(odd, QUARTER(0), QUARTER(1)),
                                                           _mm512_mask_blend_epi16(odd, QUARTER(2), QUARTER(3)));
    const Lanes32 ones = (Lanes32)(found % (1 << LONGEST)), lengths = (Lanes32)(found >> LONGEST);
    const Lanes64 twos = (Lanes64)((ones & 0xFFFF) | ones >> 16 << (lengths & 0xFFFF));
    *fours = (twos & 0xFFFFFFFF) | twos >> 32 << ((Lanes64)(lengths + (lengths >> 16)) & 0xFF);
    *length = (Lanes64)_mm512_sad_epu8((__m512i)lengths, _mm512_setzero_si512());
}

/* As put_bytes, for a multiple of 32 * AT_ONCE. Each lane does what `put` does. */
WITH_VBMI2 static Stream put_vectors(Stream to, const uint8_t *bytes, size_t count, const Code *codes) {
    const Lanes64 none = {0}, places = none + 0x3830282018100800; /* the first bit of each byte */
    const __m512i lowest_bytes = (__m512i)((Lanes64){0, 8, 0, 8, 0, 8, 0, 8} * 0x0101010101010101);
    Lanes64 fours[AT_ONCE], lengths[AT_ONCE], taken[AT_ONCE]; /* the bits before it in its first byte */
    Lanes64 pending = none + to.pending, filled = none + to.filled;
    __m512i table[8];
    memcpy(table, codes, sizeof table);
    for (size_t start = 0; start < count; start += 32 * AT_ONCE) {
        for (int n = 0; n < AT_ONCE; n++) join_fours(bytes + start + 32 * n, table, fours + n, lengths + n);
        for (int n = 0; n < AT_ONCE; n++) {
            Lanes64 sums = lengths[n] + SHIFT_IN(lengths[n], none, 1);
            sums += SHIFT_IN(sums, none, 2), sums += SHIFT_IN(sums, none, 4);
            taken[n] = (sums - lengths[n] + filled) % 8, filled += sums[7];
        }
        for (int n = 0; n < AT_ONCE; n++) {
            const Lanes64 whole = (taken[n] + lengths[n]) & ~7; /* the bits of the bytes that it completes */
            const Lanes64 placed = fours[n] << taken[n], rest = placed >> whole;
            const __mmask64 kept =
                _mm512_cmplt_epu8_mask((__m512i)places, _mm512_shuffle_epi8((__m512i)whole, lowest_bytes));
            const __m512i joined = (__m512i)(placed | SHIFT_IN(rest, pending, 1));
            _mm512_storeu_si512(to.out, _mm512_maskz_compress_epi8(kept, joined));
            to.out += __builtin_popcountll(kept), pending = rest;
        }
    }
    return (Stream){to.out, pending[7], filled[7] % 8};
}
#endif

/* Returns the size of the result, which ends at a whole byte, or 0 if a search for repeats may do better.
 * `count` is at least 1024, and `out` has room for twice as many. */
VECTORIZED int64_t huffman_blocks(const uint8_t *content, size_t count, size_t may_use_vectors, uint8_t *out) {
    Stream to = {out, 0, 0};
    const size_t blocks = (count + BLOCK_BYTES - 1) / BLOCK_BYTES;
    for (size_t n = 0; n < blocks; n++) {
        const uint8_t *block = content + n * count / blocks;
        size_t size = content + (n + 1) * count / blocks - block, done = 0;
        uint32_t counts[SYMBOLS] = {0};
        int lengths[SYMBOLS];
        Code codes[SYMBOLS];
        if (!probe(block, size, counts) || has_runs(block, size)) return 0;
        code_lengths(counts, lengths);
        if (!canonical_codes(lengths, codes)) return 0;
        put_header(&to, lengths);
#ifdef HAS_VECTOR_LOOP
        if (may_use_vectors && __builtin_cpu_supports("avx512vbmi2"))
            to = put_vectors(to, block, done = size - size % (32 * AT_ONCE), codes);
#endif
        put_bytes(&to, block + done, size - done, codes);
        put_code(&to, codes[END_OF_BLOCK]);
    }
    put(&to, 0, 3), put(&to, 0, -to.filled % 8), put(&to, 0xFFFF0000, 32); /* an empty stored block */
    return to.out - out;
}
