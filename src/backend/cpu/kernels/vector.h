/* All that differs between instruction sets. The compiler's flags pick the branch. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define INLINE static inline __attribute__((always_inline))
#define UNROLL _Pragma("GCC unroll 16")

/* A block of a product is block_rows(vectors) x vectors accumulators, with at most PANEL_VECTORS
 * vectors; they and one row of the panel must fit in the registers. */
#if defined(__AVX512F__)
enum { VEC = 16, PANEL_VECTORS = 4, MAX_BLOCK_ROWS = 8 };
INLINE int block_rows(int vectors) { return vectors == 4 ? 6 : 8; }
#define LOW_HALVES 0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23
#define HIGH_HALVES 8, 24, 9, 25, 10, 26, 11, 27, 12, 28, 13, 29, 14, 30, 15, 31
#elif defined(__AVX2__)
enum { VEC = 8, PANEL_VECTORS = 2, MAX_BLOCK_ROWS = 8 };
INLINE int block_rows(int vectors) { return vectors == 2 ? 6 : 8; }
#define LOW_HALVES 0, 8, 1, 9, 2, 10, 3, 11
#define HIGH_HALVES 4, 12, 5, 13, 6, 14, 7, 15
#else
#ifdef __aarch64__
enum { VEC = 4, PANEL_VECTORS = 4, MAX_BLOCK_ROWS = 8 };
INLINE int block_rows(int vectors) { return vectors > 2 ? 5 : 8; }
#else
enum { VEC = 4, PANEL_VECTORS = 2, MAX_BLOCK_ROWS = 8 };
INLINE int block_rows(int vectors) { return vectors == 2 ? 5 : 8; }
#endif
#define LOW_HALVES 0, 4, 1, 5
#define HIGH_HALVES 2, 6, 3, 7
#endif

typedef float vec __attribute__((vector_size(4 * VEC)));
typedef int32_t ivec __attribute__((vector_size(4 * VEC)));
typedef float unaligned_vec __attribute__((vector_size(4 * VEC), aligned(1), may_alias));

#ifdef __clang__
#define SHUFFLE(a, b, order) __builtin_shufflevector(a, b, order)
#else
#define SHUFFLE(a, b, order) __builtin_shuffle(a, b, (ivec){order})
#endif

INLINE vec splat(float x) { return x - (vec){0}; }
INLINE vec load(const void *from) { return *(const unaligned_vec *)from; }
INLINE void store(void *to, vec v) { *(unaligned_vec *)to = v; }

/* load_first and store_first touch min(count, VEC) floats; `count` is positive, and the lanes
 * beyond it load as zero. where_positive(x, a, b) is x > 0 ? a : b. */
#if defined(__AVX512F__)
#include <immintrin.h>
INLINE __mmask16 first_lanes(int count) { return (1U << (count < VEC ? count : VEC)) - 1; }
INLINE vec load_first(const void *from, int count) {
    return _mm512_maskz_loadu_ps(first_lanes(count), from);
}
INLINE void store_first(void *to, vec v, int count) {
    _mm512_mask_storeu_ps(to, first_lanes(count), v);
}
INLINE vec maximum(vec a, vec b) { return _mm512_max_ps(a, b); }
INLINE vec where_positive(vec x, vec a, vec b) {
    return _mm512_mask_blend_ps(_mm512_cmp_ps_mask(x, splat(0), _CMP_GT_OQ), b, a);
}
#elif defined(__AVX2__)
#include <immintrin.h>
INLINE __m256i first_lanes(int count) { return (__m256i)((ivec){0, 1, 2, 3, 4, 5, 6, 7} < count); }
INLINE vec load_first(const void *from, int count) {
    return count >= VEC ? load(from) : (vec)_mm256_maskload_ps(from, first_lanes(count));
}
INLINE void store_first(void *to, vec v, int count) {
    if (count >= VEC)
        store(to, v);
    else
        _mm256_maskstore_ps(to, first_lanes(count), v);
}
INLINE vec maximum(vec a, vec b) { return _mm256_max_ps(a, b); }
INLINE vec where_positive(vec x, vec a, vec b) { return _mm256_blendv_ps(b, a, (vec)(x > 0)); }
#else
INLINE vec load_first(const void *from, int count) {
    const float *f = from;
    return count >= VEC ? load(from) : (vec){f[0], count > 1 ? f[1] : 0, count > 2 ? f[2] : 0, 0};
}
INLINE void store_first(void *to, vec v, int count) {
    if (count >= VEC)
        store(to, v);
    else
        memcpy(to, &v, count * sizeof(float));
}
INLINE vec where_positive(vec x, vec a, vec b) {
    return (vec)(((ivec)a & (x > 0)) | ((ivec)b & ~(x > 0)));
}
INLINE vec maximum(vec a, vec b) { return where_positive(a - b, a, b); }
#endif

/* Two vectors: a cache line of bf16, and two independent chains of arithmetic. */
typedef struct duo {
    vec v[2];
} duo;
enum { DUO = 2 * VEC };
#define BOTH(i) UNROLL for (int i = 0; i < 2; i++) /* NOLINT(bugprone-macro-parentheses) */

INLINE duo load_duo(const void *from) {
    return (duo){{load(from), load((const char *)from + sizeof(vec))}};
}

INLINE duo load_first_duo(const char *from, int count) {
    return (duo){{load_first(from, count),
                  count > VEC ? load_first(from + sizeof(vec), count - VEC) : splat(0)}};
}

INLINE void store_first_duo(char *to, duo d, int count) {
    store_first(to, d.v[0], count);
    if (count > VEC)
        store_first(to + sizeof(vec), d.v[1], count - VEC);
}

/* Products multiply elements, which come packed in 32-bit words: one float, or two bf16.
 * interleave(a, b) makes word i from element i of a and of b, and to_words(a, b) packs the lanes of
 * a and then b; with one element to a word, both ignore b. */
#ifdef __AVX512BF16__
enum { NARROW = 1, ELEMENT_SIZE = 2 };
INLINE vec dot(vec sum, vec a, vec b) { return _mm512_dpbf16_ps(sum, (__m512bh)a, (__m512bh)b); }
INLINE vec load_elements(const void *from) {
    return (vec)_mm512_slli_epi32(_mm512_cvtepu16_epi32(_mm256_loadu_si256(from)), 16);
}
INLINE void store_elements(void *to, vec v) {
    _mm256_storeu_si256(to, (__m256i)_mm512_cvtneps_pbh(v));
}
INLINE vec to_words(vec a, vec b) { return (vec)_mm512_cvtne2ps_pbh(b, a); }
INLINE vec zip_halves(__m512i halves) {
    static const uint16_t order[] = {LOW_HALVES, HIGH_HALVES};
    return (vec)_mm512_permutexvar_epi16(_mm512_loadu_si512(order), halves);
}
INLINE vec interleave(vec a, vec b) { return zip_halves((__m512i)to_words(a, b)); }
INLINE vec load_interleaved(const void *a, const void *b) {
    __m512i first = _mm512_castsi256_si512(_mm256_loadu_si256(a));
    return zip_halves(_mm512_inserti64x4(first, _mm256_loadu_si256(b), 1));
}
INLINE __mmask32 first_elements(int count) { return count < DUO ? (1U << count) - 1 : ~0U; }
INLINE duo load_first_elements(const void *from, int count) {
    const ivec lanes = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    __m512i line = _mm512_maskz_loadu_epi16(first_elements(count), from);
    duo d;
    BOTH(i)
    d.v[i] =
        (vec)_mm512_maskz_permutexvar_epi16(0xaaaaaaaa, (__m512i)((lanes + i * VEC) << 16), line);
    return d;
}
INLINE void store_first_elements(void *to, duo d, int count) {
    _mm512_mask_storeu_epi16(to, first_elements(count), (__m512i)to_words(d.v[0], d.v[1]));
}
#else
enum { NARROW = 0, ELEMENT_SIZE = 4 };
INLINE vec dot(vec sum, vec a, vec b) { return sum + a * b; }
INLINE vec load_elements(const void *from) { return load(from); }
INLINE void store_elements(void *to, vec v) { store(to, v); }
INLINE vec to_words(vec a, __attribute__((unused)) vec b) { return a; }
INLINE vec interleave(vec a, __attribute__((unused)) vec b) { return a; }
INLINE vec load_interleaved(const void *a, __attribute__((unused)) const void *b) {
    return load(a);
}
INLINE duo load_first_elements(const void *from, int count) { return load_first_duo(from, count); }
INLINE void store_first_elements(void *to, duo d, int count) { store_first_duo(to, d, count); }
#endif

enum { WORD_SIZE = 4, PER_WORD = WORD_SIZE / ELEMENT_SIZE, PANEL = PANEL_VECTORS * VEC };

INLINE int words_for(int elements) { return (elements + PER_WORD - 1) / PER_WORD; }

INLINE vec splat_word(const void *from) {
    float word;
    memcpy(&word, from, sizeof word);
    return splat(word);
}

INLINE void transpose(vec rows[VEC]) {
    UNROLL for (int round = 1; round < VEC; round *= 2) {
        vec zipped[VEC];
        UNROLL for (int i = 0; i < VEC; i += 2) {
            zipped[i] = SHUFFLE(rows[i / 2], rows[(i + VEC) / 2], LOW_HALVES);
            zipped[i + 1] = SHUFFLE(rows[i / 2], rows[(i + VEC) / 2], HIGH_HALVES);
        }
        UNROLL for (int i = 0; i < VEC; i++) rows[i] = zipped[i];
    }
}
