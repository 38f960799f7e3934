// The products of packed.py. It is compiled after native.c, and only for processors whose fastest bf16 is AVX-512's.
// A panel is 16 columns of a matrix, stored row pair by row pair with each column's two values side by side.
#if BF16 && defined(__AVX512BF16__) && !defined(__AMX_BF16__)
#include <immintrin.h>

#define TALL 8  // a tile of sums is this many rows
#define WIDE 3  // by this many panels, which fills the registers
#define CEIL(count, size) (((count) + (size) - 1) / (size))
#define UNROLL _Pragma("GCC unroll 16")
#define ALIGNED __attribute__((aligned(64)))
typedef uint32_t __attribute__((may_alias)) pair;
typedef struct { const void *from[3]; int64_t lines; } Prefetch;
typedef struct { const float *bias; int kind; float gain, dropout; uint64_t key; } Finish;

INLINE int64_t least(int64_t a, int64_t b) { return a < b ? a : b; }
INLINE __mmask16 lanes(int64_t count) { return (1 << least(count, 16)) - 1; }

// Where this thread's share of `count` starts, or the next thread's. So each keeps the same units in every pass.
INLINE int64_t share(int64_t count, int next) { return count * (omp_get_thread_num() + next) / omp_get_num_threads(); }

// One line of a panel, with zeros past the `rows` and `columns` that are left.
INLINE __m512i interleave(const real *row, int64_t stride, int64_t rows, int64_t columns) {
    __m512i even = _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(lanes(columns), row));
    __m512i odd = _mm512_cvtepu16_epi32(_mm256_maskz_loadu_epi16(rows > 1 ? lanes(columns) : 0, row + stride));
    return even | _mm512_slli_epi32(odd, 16);
}

INLINE void fill_panel(pair *panel, const real *values, int64_t rows, int64_t columns, int64_t from) {
    for (int64_t i = 0; i < rows; i += 2)
        _mm512_store_si512(panel + i * 8, interleave(values + i * columns + from, columns, rows - i, columns - from));
}

// out ← `tall` rows of `left` × `wide` panels. Pair k of row r is left[r · down + k · across].
INLINE void tile(const pair *left, int64_t down, int64_t across, const pair *panels, int64_t pairs, int tall, int wide,
                 float *out, int64_t stride, Prefetch soon) {
    __m512 sums[TALL][WIDE] = {0};
    for (int64_t k = 0; k < pairs; k++) {
        if (k < soon.lines) UNROLL for (int n = 0; n < 3; n++) __builtin_prefetch(soon.from[n] + 64 * k, 0, 2);
        UNROLL for (int r = 0; r < tall; r++) {
            __m512bh factor = (__m512bh)_mm512_set1_epi32(left[r * down + k * across]);
            UNROLL for (int p = 0; p < wide; p++)
                sums[r][p] = _mm512_dpbf16_ps(sums[r][p], factor, (__m512bh)_mm512_load_si512(panels + (p * pairs + k) * 16));
        }
    }
    UNROLL for (int r = 0; r < tall; r++) UNROLL for (int p = 0; p < wide; p++) _mm512_store_ps(out + r * stride + p * 16, sums[r][p]);
}

INLINE void narrow(real *out, const float *values, __mmask16 mask) {
    _mm256_mask_storeu_epi16(out, mask, (__m256i)_mm512_cvtneps_pbh(_mm512_loadu_ps(values)));
}

// Activates 16 sums, which belong at position `at`, with the very draws of `activate` and `sigmoid_sample`.
INLINE void finish(const float *sums, Finish f, int64_t column, __mmask16 mask, real *out, real *sample, int64_t at) {
    float x[16];
    __m512 bias = f.bias ? _mm512_maskz_loadu_ps(mask, f.bias + column) : _mm512_setzero_ps();
    _mm512_storeu_ps(x, _mm512_load_ps(sums) * f.gain + bias);
#define EACH _Pragma("omp simd") for (uint32_t j = 0; j < 16; j++) x[j]
    if (f.kind == SIGMOID) { EACH = activation(x[j], SIGMOID); }
    if (f.kind == RELU) { EACH = activation(x[j], RELU); }
    if (f.dropout) { EACH *= draw(f.key, (uint32_t)at + j) >= f.dropout ? 1 / (1 - f.dropout) : 0; }
    narrow(out + at, x, mask);
    if (!sample) return;
    EACH = draw(f.key, (uint32_t)at + j) < x[j] ? 1 : 0;
    narrow(sample + at, x, mask);
}

void product(const pair *values, const pair *panels, real *out, real *sample, int64_t rows, int64_t pairs, int64_t columns,
             const float *bias, int64_t kind, float gain, float dropout, uint64_t key) {
    int64_t count = CEIL(columns, 16), size = pairs * 16;
#pragma omp parallel if (count > 1)
    for (int64_t p = share(count, 0), end = share(count, 1), wide; p < end; p += wide) {
        wide = end - p >= WIDE ? WIDE : 1;
        for (int64_t i = 0, tall; i < rows; i += tall) {
            tall = rows - i >= TALL ? TALL : rows - i >= TALL / 2 ? TALL / 2 : 1;
            float sums[TALL][WIDE * 16] ALIGNED;
#define SHAPE(T, W) if (tall == T && wide == W) tile(values + i * pairs, pairs, 1, panels + p * size, pairs, T, W, *sums, WIDE * 16, (Prefetch){0});
            SHAPE(TALL, WIDE) SHAPE(TALL, 1) SHAPE(TALL / 2, WIDE) SHAPE(TALL / 2, 1) SHAPE(1, WIDE) SHAPE(1, 1)
            for (int64_t r = 0; r < tall; r++)
                for (int64_t j = p * 16; j < (p + wide) * 16; j += 16)
                    finish(sums[r] + j - p * 16, (Finish){bias, kind, gain, dropout, key}, j, lanes(columns - j), out, sample, (i + r) * columns + j);
        }
    }
}

// panel ← the transpose of 16 rows. Four perfect shuffles transpose 16 × 16 pairs.
INLINE void fill_transposed(pair *panel, const real *rows, int64_t stride, int64_t pairs) {
    __m512i low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23), high = low | _mm512_set1_epi32(8);
    for (int64_t k = 0; k < pairs; k += 16) {
        __m512i lines[16], mixed[16];
        UNROLL for (int r = 0; r < 16; r++) lines[r] = _mm512_maskz_loadu_epi32(lanes(pairs - k), rows + r * stride + 2 * k);
        UNROLL for (int round = 0; round < 4; round++) {
            UNROLL for (int r = 0; r < 16; r++) mixed[r] = _mm512_permutex2var_epi32(lines[r / 2], r % 2 ? high : low, lines[r / 2 + 8]);
            UNROLL for (int r = 0; r < 16; r++) lines[r] = mixed[r];
        }
        UNROLL for (int r = 0; r < 16; r++) if (k + r < pairs) _mm512_store_si512(panel + (k + r) * 16, lines[r]);
    }
}

// Descends along errorsᵀ·values, 16 units at a time, and packs their new weights while they are in the cache.
// `panels` is room for those of `values`.
void update_packed(pair *up, pair *down, float *weight, float *mean, float *square, int64_t units, int64_t inputs,
                   const real *errors, const real *values, pair *panels, int64_t rows, FACTORS) {
    Factors f = {scale, decay, shrink, rate, momentum, forget};
    int64_t pairs = CEIL(rows, 2), padded = CEIL(inputs, 16) * 16, blocks = CEIL(units, 16);
#pragma omp parallel if (blocks > 1) firstprivate(f)
    {
        pair own[pairs * 16] ALIGNED;
        float gradient[16][padded] ALIGNED;
        real fresh[16][padded];
#pragma omp for
        for (int64_t j = 0; j < padded; j += 16) fill_panel(panels + j * pairs, values, rows, inputs, j);
        for (int64_t u = 16 * share(blocks, 0), end = 16 * share(blocks, 1); u < end; u += 16) {
            int64_t count = least(units - u, 16), at = u * inputs;
            fill_panel(own, errors, rows, units, u);
            for (int64_t j = 0, wide; j < padded; j += wide * 16) {
                wide = padded - j >= WIDE * 16 ? WIDE : 1;
                for (int64_t r = 0; r < count; r += TALL, at += TALL * wide * 16) {
                    Prefetch soon = {{weight + at, mean + at, (square ? square : mean) + at}, TALL * wide};
                    if (wide == 1) tile(own + r, 1, 16, panels + j * pairs, pairs, TALL, 1, gradient[r] + j, padded, soon);
                    else tile(own + r, 1, 16, panels + j * pairs, pairs, TALL, WIDE, gradient[r] + j, padded, soon);
                }
            }
            memset(fresh[count], 0, (16 - count) * sizeof *fresh);
            for (int64_t r = 0; r < count; r++) {
#define DESCEND(ADAM) _Pragma("omp simd") for (int64_t j = 0; j < inputs; j++) \
    fresh[r][j] = store(descend(weight, gradient[r][j], mean, square, (u + r) * inputs + j, f, ADAM));
                if (square) { DESCEND(1) } else { DESCEND(0) }
            }
            fill_transposed(up + u * inputs / 2, *fresh, padded, inputs / 2);
            for (int64_t j = 0; j < padded; j += 16)  // other threads read these, so they go past the caches
                for (int64_t r = 0; r < count; r += 2)
                    _mm512_stream_si512((void *)(down + j * units / 2 + (u + r) * 8), interleave(fresh[r] + j, padded, 2, inputs - j));
        }
        _mm_sfence();
    }
}
#endif
