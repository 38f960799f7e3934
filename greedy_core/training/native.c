// The passes of kernels.py, each as one vectorised loop. Built once per precision: -DBF16=0 or 1.
// No result depends on the number of threads.
#include <math.h>
#include <omp.h>
#include <stdint.h>
#include <string.h>
#ifdef __SSE2__
#include <emmintrin.h>
#endif

#define INLINE static inline __attribute__((always_inline))
#define LARGE 16384  // fewer elements than this aren't worth waking a thread
#define BLOCK 256    // weights that are updated before any is copied
enum { LINEAR, SIGMOID, RELU };

INLINE float from_bits(uint32_t bits) { float value; memcpy(&value, &bits, 4); return value; }
INLINE uint32_t to_bits(float value) { uint32_t bits; memcpy(&bits, &value, 4); return bits; }

#if BF16
typedef uint16_t real;
INLINE float load(real value) { return from_bits((uint32_t)value << 16); }
INLINE real store(float value) { uint32_t bits = to_bits(value); return (bits + 0x7fff + (bits >> 16 & 1)) >> 16; }
#else
typedef float real;
INLINE float load(real value) { return value; }
INLINE real store(float value) { return value; }
#endif

// A draw in (0, 1) that depends only on its key and position, so that lanes and threads share no state.
INLINE float draw(uint64_t key, uint32_t position) {
    uint32_t x = position * 0x9e3779b1u + (uint32_t)key;
    x = (x ^ x >> 16) * 0x85ebca6bu + (uint32_t)(key >> 32);
    x = (x ^ x >> 13) * 0xc2b2ae35u;
    return ((int32_t)((x ^ x >> 16) >> 9) + 0.5f) * 0x1p-23f;
}

// exp(x) = 2^whole * exp(rest), with |rest| <= ln(2) / 2 and a Taylor series for the second factor.
INLINE float exponential(float x) {
    float power = (x < -30 ? -30 : x > 30 ? 30 : x) * 1.44269504f;
    int32_t exponent = (int32_t)(power + 127.5f);
    float rest = (power - (exponent - 127)) * 0.69314718f;
    float series = 1 + rest * (1 + rest * (1 / 2.f + rest * (1 / 6.f + rest * (1 / 24.f + rest * (1 / 120.f)))));
    return from_bits((uint32_t)exponent << 23) * series;
}

INLINE float sigmoid(float x) { return 1 / (1 + exponential(-x)); }

void uniform(float *out, int64_t count, uint64_t key) {
#pragma omp parallel for simd if (parallel : count > LARGE)
    for (int64_t i = 0; i < count; i++) out[i] = draw(key, i);
}

INLINE float activation(float x, int kind) { return kind == SIGMOID ? sigmoid(x) : kind == RELU && x < 0 ? 0 : x; }

INLINE void activate_row(real *row, const float *bias, int columns, int kind, float dropout, uint64_t key, uint32_t at) {
    float boost = 1 / (1 - dropout);
    if (dropout) {
#pragma omp simd
        for (int j = 0; j < columns; j++)
            row[j] = store(draw(key, at + j) >= dropout ? activation(load(row[j]) + bias[j], kind) * boost : 0);
    } else {
#pragma omp simd
        for (int j = 0; j < columns; j++) row[j] = store(activation(load(row[j]) + bias[j], kind));
    }
}

void activate(real *values, const float *bias, int64_t rows, int64_t columns, int64_t kind, float dropout, uint64_t key) {
#pragma omp parallel for if (rows * columns > LARGE)
    for (int64_t i = 0; i < rows; i++) {
        real *row = values + i * columns;
        if (kind == SIGMOID) activate_row(row, bias, columns, SIGMOID, dropout, key, i * columns);
        else if (kind == RELU) activate_row(row, bias, columns, RELU, dropout, key, i * columns);
        else activate_row(row, bias, columns, LINEAR, dropout, key, i * columns);
    }
}

void sigmoid_sample(real *values, const float *bias, real *sample, int64_t rows, int64_t columns, uint64_t key) {
#pragma omp parallel for if (rows * columns > LARGE)
    for (int64_t i = 0; i < rows; i++) {
        real *row = values + i * columns, *drawn = sample + i * columns;
        uint32_t at = i * columns;
#pragma omp simd
        for (int j = 0; j < (int)columns; j++) {
            float probability = sigmoid(load(row[j]) + bias[j]);
            row[j] = store(probability);
            drawn[j] = store(draw(key, at + j) < probability ? 1 : 0);
        }
    }
}

// `values` is [lines, down, across, wide, units], and a block is the down × wide units that share the other indices.
void block_sample(real *values, const float *bias, real *sample, int64_t lines, int64_t down, int64_t across,
                  int64_t wide, int64_t units, uint64_t key) {
#pragma omp parallel for if (lines * down * across * wide * units > LARGE)
    for (int64_t block = 0; block < lines * across; block++) {
        float top[units], sum[units], left[units];
        int64_t first = (block / across * down * across + block % across) * wide * units;
        for (int64_t u = 0; u < units; u++) top[u] = 0;
        for (int64_t member = 0; member < down * wide; member++) {
            real *unit = values + first + (member / wide * across * wide + member % wide) * units;
#pragma omp simd
            for (int u = 0; u < (int)units; u++) {
                float total = load(unit[u]) + bias[u];
                top[u] = total > top[u] ? total : top[u];
            }
        }
#pragma omp simd
        for (int u = 0; u < (int)units; u++) {
            sum[u] = exponential(-top[u]);
            left[u] = draw(key, (uint32_t)(block * units) + u);
        }
        for (int64_t member = 0; member < down * wide; member++) {
            real *unit = values + first + (member / wide * across * wide + member % wide) * units;
#pragma omp simd
            for (int u = 0; u < (int)units; u++) {
                float weight = exponential(load(unit[u]) + bias[u] - top[u]);
                unit[u] = store(weight);
                sum[u] += weight;
            }
        }
        for (int64_t member = 0; member < down * wide; member++) {
            int64_t at = first + (member / wide * across * wide + member % wide) * units;
#pragma omp simd
            for (int u = 0; u < (int)units; u++) {
                float mean = load(values[at + u]) / sum[u], after = left[u] - mean;
                values[at + u] = store(mean);
                sample[at + u] = store(left[u] >= 0 && after < 0 ? 1 : 0);
                left[u] = after;
            }
        }
    }
}

void backward(real *gradient, const real *output, int64_t count, int64_t kind, float dropout) {
    float keep = 1 - dropout, boost = 1 / keep, curved = kind == SIGMOID;
#pragma omp parallel for simd if (parallel : count > LARGE)
    for (int64_t i = 0; i < count; i++) {
        float y = load(output[i]);
        gradient[i] = store(load(gradient[i]) * (curved ? y * (1 - y * keep) : y != 0 ? boost : 0));
    }
}

// Rows from `minus_from` on count negatively and, with `negate`, are left so.
INLINE void sum_rows(real *values, float *out, int64_t rows, int64_t columns, int64_t minus_from, int negate) {
    memset(out, 0, columns * sizeof *out);
    for (int64_t i = 0; i < rows; i++) {
        real *row = values + i * columns;
        float sign = i < minus_from ? 1 : -1;
#pragma omp simd
        for (int64_t j = 0; j < columns; j++) {
            float x = sign * load(row[j]);
            out[j] += x;
            if (negate) row[j] = store(x);
        }
    }
}

void column_sums(real *values, float *out, int64_t rows, int64_t columns, int64_t minus_from) {
    sum_rows(values, out, rows, columns, minus_from, 0);
}

void contrast(real *visible, real *hidden, float *visible_out, float *hidden_out, int64_t rows, int64_t inputs, int64_t units) {
#pragma omp parallel sections if (rows * units > LARGE)
    {
        sum_rows(visible, visible_out, rows, inputs, rows / 2, 0);
#pragma omp section
        sum_rows(hidden, hidden_out, rows, units, rows / 2, 1);
    }
}

// The passes under a head take its outputs four at a time. Those past the last stand for the last again.
#define FOUR_ROWS(of, from) \
    const float *w0 = of + from * units, *w1 = w0 + (from + 1 < count) * units, *w2 = w1 + (from + 2 < count) * units, \
                *w3 = w2 + (from + 3 < count) * units

INLINE void head_outputs(const real *code, const float *weight, const float *bias, float *outputs, int units, int count) {
    for (int c = 0; c < count; c += 4) {
        FOUR_ROWS(weight, c);
        float s0 = 0, s1 = 0, s2 = 0, s3 = 0;
#pragma omp simd reduction(+ : s0, s1, s2, s3)
        for (int j = 0; j < units; j++) {
            float x = load(code[j]);
            s0 += x * w0[j], s1 += x * w1[j], s2 += x * w2[j], s3 += x * w3[j];
        }
        float sums[] = {s0, s1, s2, s3};
        for (int n = 0; n < 4 && c + n < count; n++) outputs[c + n] = sums[n] + bias[c + n];
    }
}

INLINE void softmax(float *values, int count) {
    float most = values[0], total = 0;
    for (int c = 1; c < count; c++) most = values[c] > most ? values[c] : most;
#pragma omp simd
    for (int c = 0; c < count; c++) values[c] = exponential(values[c] - most);
    for (int c = 0; c < count; c++) total += values[c];
    for (int c = 0; c < count; c++) values[c] /= total;
}

// `error` has zeros past its `count` values, up to a multiple of four.
INLINE void head_gradient(const float *error, const float *weight, real *gradient, int units, int count) {
    float sums[units];
    memset(sums, 0, sizeof sums);
    for (int c = 0; c < count; c += 4) {
        FOUR_ROWS(weight, c);
        float e0 = error[c], e1 = error[c + 1], e2 = error[c + 2], e3 = error[c + 3];
#pragma omp simd
        for (int j = 0; j < units; j++) sums[j] += e0 * w0[j] + e1 * w1[j] + e2 * w2[j] + e3 * w3[j];
    }
#pragma omp simd
    for (int j = 0; j < units; j++) gradient[j] = store(sums[j]);
}

// A row's target is the line of `table` that its entry names. With no `entries` it is a value, in the row's own line.
void through_head(const real *code, const float *weight, const float *bias, float *outputs, real *errors, real *gradient,
                  float *bias_gradient, const float *table, const int64_t *entries, const float *row_weights,
                  const int64_t *rows, int64_t batch, int64_t units, int64_t count) {
#pragma omp parallel for if (batch * units > LARGE)
    for (int64_t i = 0; i < batch; i++) {
        float error[count + 3];
        memset(error, 0, sizeof error);
        head_outputs(code + i * units, weight, bias, outputs + i * count, units, count);
        memcpy(error, outputs + i * count, count * sizeof *error);
        if (entries) softmax(error, count);
        const float *target = table + (entries ? entries[rows[i]] : rows[i]) * count;
        for (int c = 0; c < count; c++) {
            error[c] = (error[c] - target[c]) * (row_weights ? row_weights[rows[i]] : 1);
            errors[i * count + c] = store(error[c]);
        }
        head_gradient(error, weight, gradient + i * units, units, count);
    }
    sum_rows(errors, bias_gradient, batch, count, batch, 0);
}

// Averages of a gradient that stays at zero would decay into denormals, which are many times slower.
INLINE float flush(float x) { return fabsf(x) < 1e-30f ? 0 : x; }

#define FACTORS float scale, float decay, float shrink, float rate, float momentum, float forget
typedef struct { float scale, decay, shrink, rate, momentum, forget; } Factors;

// Moves weight i and its averages, by Adam or else by SGD with momentum. Gives the new weight.
INLINE float descend(float *weight, float gradient, float *mean, float *square, int64_t i, Factors f, int adam) {
    float w = weight[i], g = gradient * f.scale + f.decay * w;
    float m = mean[i] = flush(mean[i] * f.momentum + (adam ? g * (1 - f.momentum) : g));
    if (!adam) return weight[i] = flush(w * f.shrink - f.rate * m);
    float s = square[i] = flush(square[i] * (1 - f.forget) + g * g * f.forget);
    return weight[i] = flush(w * f.shrink - f.rate * m / (sqrtf(s) + 1e-8f));
}

// For float32, where the working weights are the weights themselves.
void update(float *weight, const float *gradient, float *mean, float *square, int64_t count, FACTORS) {
    Factors f = {scale, decay, shrink, rate, momentum, forget};
    if (square) {
#pragma omp parallel for simd if (parallel : count > LARGE) firstprivate(f)
        for (int64_t i = 0; i < count; i++) descend(weight, gradient[i], mean, square, i, f, 1);
    } else {
#pragma omp parallel for simd if (parallel : count > LARGE) firstprivate(f)
        for (int64_t i = 0; i < count; i++) descend(weight, gradient[i], mean, square, i, f, 0);
    }
}

// Every core has just read all the working weights. Writing past the caches spares claiming each line from the others,
// which between cores on different dies takes three times as long as the rest of the update.
INLINE void publish(real *working, const real *block, int count) {
#ifdef __SSE2__
    if (count == BLOCK && omp_get_num_threads() > 1) {
        for (size_t i = 0; i < BLOCK * sizeof(real) / sizeof(__m128i); i++)
            _mm_stream_si128((__m128i *)working + i, _mm_loadu_si128((const __m128i *)block + i));
        return;
    }
#endif
    memcpy(working, block, count * sizeof(real));
}

// `working` must start a tensor's storage, which is aligned.
void update_and_copy(real *working, float *weight, const real *gradient, float *mean, float *square, int64_t count, FACTORS) {
    Factors f = {scale, decay, shrink, rate, momentum, forget};
#pragma omp parallel if (count > LARGE) firstprivate(f)
    {
#pragma omp for nowait
        for (int64_t at = 0; at < count; at += BLOCK) {
            real block[BLOCK];
            int size = count - at < BLOCK ? count - at : BLOCK;
            if (square) {
#pragma omp simd
                for (int i = 0; i < size; i++) block[i] = store(descend(weight, load(gradient[at + i]), mean, square, at + i, f, 1));
            } else {
#pragma omp simd
                for (int i = 0; i < size; i++) block[i] = store(descend(weight, load(gradient[at + i]), mean, square, at + i, f, 0));
            }
            publish(working + at, block, size);
        }
#ifdef __SSE2__
        _mm_sfence();
#endif
    }
}
