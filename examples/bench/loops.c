// The workloads as plain C loops with OpenMP, for loops.py. Each takes its inputs, its results, any room to work in,
// and its extents, and allocates nothing.

#include <math.h>
#include <omp.h>
#include <stdint.h>

typedef const float *restrict In;
typedef float *restrict Out;

static inline long least(long a, long b) { return a < b ? a : b; }

void axpby(In a, In b, Out y, long n) {
#pragma omp parallel for simd
    for (long i = 0; i < n; i++) y[i] = 2 * a[i] + 3 * b[i];
}

static inline float cdf(float d) {
    float k = 1 / (1 + 0.2316419f * fabsf(d));
    float poly = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    float tail = 0.3989422804f * expf(-0.5f * d * d) * poly;
    return d > 0 ? 1 - tail : tail;
}

void black_scholes(In spot, In strike, In years, Out call, Out put, long n) {
    const float rate = 0.02f, vol = 0.30f;
#pragma omp parallel for simd
    for (long i = 0; i < n; i++) {
        float spread = vol * sqrtf(years[i]);
        float d1 = (logf(spot[i] / strike[i]) + (rate + 0.5f * vol * vol) * years[i]) / spread;
        float n1 = cdf(d1), n2 = cdf(d1 - spread), discounted = strike[i] * expf(-rate * years[i]);
        call[i] = spot[i] * n1 - discounted * n2;
        put[i] = discounted * (1 - n2) - spot[i] * (1 - n1);
    }
}

static inline float inner_product(In a, In b, long n) {
    float sum = 0;
#pragma omp simd reduction(+ : sum)
    for (long i = 0; i < n; i++) sum += a[i] * b[i];
    return sum;
}

void dot(In a, In b, Out result, long n) {
    float sum = 0;
#pragma omp parallel for reduction(+ : sum)
    for (long i = 0; i < n; i += 4096) sum += inner_product(a + i, b + i, least(4096, n - i));
    *result = sum;
}

void standardize(In x, Out y, long rows, long cols) {
    float mean[cols], scale[cols];
    for (long j = 0; j < cols; j++) mean[j] = scale[j] = 0;
#pragma omp parallel for reduction(+ : mean[:cols])
    for (long i = 0; i < rows; i++)
#pragma omp simd
        for (long j = 0; j < cols; j++) mean[j] += x[i * cols + j];
    for (long j = 0; j < cols; j++) mean[j] /= rows;
#pragma omp parallel for reduction(+ : scale[:cols])
    for (long i = 0; i < rows; i++)
#pragma omp simd
        for (long j = 0; j < cols; j++) scale[j] += (x[i * cols + j] - mean[j]) * (x[i * cols + j] - mean[j]);
    for (long j = 0; j < cols; j++) scale[j] = 1 / sqrtf(scale[j] / rows);
#pragma omp parallel for
    for (long i = 0; i < rows; i++)
#pragma omp simd
        for (long j = 0; j < cols; j++) y[i * cols + j] = (x[i * cols + j] - mean[j]) * scale[j];
}

static inline void softmax_row(In x, Out y, long n) {
    float max = x[0], sum = 0;
#pragma omp simd reduction(max : max)
    for (long j = 0; j < n; j++) max = x[j] > max ? x[j] : max;
#pragma omp simd reduction(+ : sum)
    for (long j = 0; j < n; j++) sum += y[j] = expf(x[j] - max);
    float scale = 1 / sum;
    for (long j = 0; j < n; j++) y[j] *= scale;
}

void softmax(In x, Out y, long rows, long cols) {
#pragma omp parallel for
    for (long i = 0; i < rows; i++) softmax_row(x + i * cols, y + i * cols, cols);
}

// A tile is copied first, since the rows of a large matrix may all share one set of the cache.
void transpose_add(In a, In b, Out y, long n) {
    enum { TILE = 64 };
#pragma omp parallel for
    for (long top = 0; top < n; top += TILE)
        for (long left = 0; left < n; left += TILE) {
            float tile[TILE][TILE];
            long height = least(TILE, n - top), width = least(TILE, n - left);
            for (long j = 0; j < width; j++)
#pragma omp simd
                for (long i = 0; i < height; i++) tile[j][i] = b[(left + j) * n + top + i];
            for (long i = 0; i < height; i++)
#pragma omp simd
                for (long j = 0; j < width; j++) y[(top + i) * n + left + j] = a[(top + i) * n + left + j] + tile[j][i];
        }
}

void nbody(In position, In mass, Out force, Out x, Out y, Out z, long n) {
    for (long i = 0; i < n; i++) x[i] = position[3 * i], y[i] = position[3 * i + 1], z[i] = position[3 * i + 2];
#pragma omp parallel for
    for (long i = 0; i < n; i++) {
        float fx = 0, fy = 0, fz = 0;
#pragma omp simd reduction(+ : fx, fy, fz)
        for (long j = 0; j < n; j++) {
            float dx = x[j] - x[i], dy = y[j] - y[i], dz = z[j] - z[i];
            float inverse = 1 / sqrtf(dx * dx + dy * dy + dz * dz + 0.01f);
            float pull = mass[j] * inverse * inverse * inverse;
            fx += dx * pull, fy += dy * pull, fz += dz * pull;
        }
        force[3 * i] = fx, force[3 * i + 1] = fy, force[3 * i + 2] = fz;
    }
}

void logistic_grad(In weights, In x, In y, Out gradient, long rows, long cols) {
    for (long j = 0; j < cols; j++) gradient[j] = 0;
#pragma omp parallel for reduction(+ : gradient[:cols])
    for (long i = 0; i < rows; i++) {
        float residual = (1 / (1 + expf(-inner_product(x + i * cols, weights, cols))) - y[i]) / rows;
#pragma omp simd
        for (long j = 0; j < cols; j++) gradient[j] += residual * x[i * cols + j];
    }
}

void layernorm_grad(In x, In gain, In bias, In upstream, Out dx, Out dgain, Out dbias, long rows, long cols) {
    (void)bias;
    for (long j = 0; j < cols; j++) dgain[j] = dbias[j] = 0;
#pragma omp parallel for reduction(+ : dgain[:cols], dbias[:cols])
    for (long i = 0; i < rows; i++) {
        const float *row = x + i * cols, *up = upstream + i * cols;
        float mean = 0, shift = 0, squares = 0, tilt = 0;
#pragma omp simd reduction(+ : mean, shift)
        for (long j = 0; j < cols; j++) mean += row[j], shift += up[j] * gain[j];
        mean /= cols, shift /= cols;
#pragma omp simd reduction(+ : squares, tilt)
        for (long j = 0; j < cols; j++)
            squares += (row[j] - mean) * (row[j] - mean), tilt += up[j] * gain[j] * (row[j] - mean);
        float scale = 1 / sqrtf(squares / cols + 1e-5f);
        tilt *= scale / cols;
#pragma omp simd
        for (long j = 0; j < cols; j++) {
            float normal = (row[j] - mean) * scale;
            dx[i * cols + j] = (up[j] * gain[j] - shift - normal * tilt) * scale;
            dgain[j] += up[j] * normal, dbias[j] += up[j];
        }
    }
}

// Adds `count` rows of `n` elements to `sum`, each times a weight. Four at a time spare loads and stores.
static inline void add_rows(Out sum, In rows, In weights, long stride, long count, long n) {
    long k = 0;
    for (; k + 4 <= count; k += 4) {
        const float *row = rows + k * n, *w = weights + k * stride;
        float a = w[0], b = w[stride], c = w[2 * stride], d = w[3 * stride];
#pragma omp simd
        for (long j = 0; j < n; j++) sum[j] += a * row[j] + b * row[n + j] + c * row[2 * n + j] + d * row[3 * n + j];
    }
    for (; k < count; k++)
        for (long j = 0; j < n; j++) sum[j] += weights[k * stride] * rows[k * n + j];
}

static inline void copy(In from, Out to, long n) {
    for (long i = 0; i < n; i++) to[i] = from[i];
}

void mlp_step(In w1, In b1, In w2, In b2, In x, In onehot, Out next_w1, Out next_b1, Out next_w2, Out next_b2,
              Out hidden, Out inner, Out outer, long batch, long inputs, long width) {
    enum { CLASSES = 10, SLAB = 16 };
#pragma omp parallel
    {
        // A static schedule gives a thread the same rows each time, and a slab of the weights stays in its cache.
#pragma omp for schedule(static) nowait
        for (long i = 0; i < batch; i++) copy(b1, hidden + i * width, width);
        for (long k = 0; k < inputs; k += SLAB)
#pragma omp for schedule(static) nowait
            for (long i = 0; i < batch; i++)
                add_rows(hidden + i * width, w1 + k * width, x + i * inputs + k, 1, least(SLAB, inputs - k), width);
#pragma omp for schedule(static)
        for (long i = 0; i < batch; i++) {
            float *h = hidden + i * width, *step = outer + i * CLASSES, logits[CLASSES];
#pragma omp simd
            for (long j = 0; j < width; j++) h[j] = tanhf(h[j]);
            copy(b2, logits, CLASSES);
            add_rows(logits, w2, h, 1, width, CLASSES);
            softmax_row(logits, step, CLASSES);
            for (long c = 0; c < CLASSES; c++) step[c] = (step[c] - onehot[i * CLASSES + c]) * (-0.01f / batch);
            for (long j = 0; j < width; j++) {
                float sum = 0;
                for (long c = 0; c < CLASSES; c++) sum += step[c] * w2[j * CLASSES + c];
                inner[i * width + j] = sum * (1 - h[j] * h[j]);
            }
        }
#pragma omp for nowait
        for (long k = 0; k < inputs; k++) {
            copy(w1 + k * width, next_w1 + k * width, width);
            add_rows(next_w1 + k * width, inner, x + k, inputs, batch, width);
        }
#pragma omp for nowait
        for (long j = 0; j < width; j++) {
            copy(w2 + j * CLASSES, next_w2 + j * CLASSES, CLASSES);
            add_rows(next_w2 + j * CLASSES, outer, hidden + j, width, batch, CLASSES);
        }
    }
    const float one = 1;
    copy(b1, next_b1, width), add_rows(next_b1, inner, &one, 0, batch, width);
    copy(b2, next_b2, CLASSES), add_rows(next_b2, outer, &one, 0, batch, CLASSES);
}

void cumsum(In x, Out y, long n) {
    float totals[omp_get_max_threads()];
#pragma omp parallel
    {
        long thread = omp_get_thread_num(), threads = omp_get_num_threads();
        long start = n * thread / threads, end = n * (thread + 1) / threads;
        float total = 0, sum = 0;
#pragma omp simd reduction(+ : total)
        for (long i = start; i < end; i++) total += x[i];
        totals[thread] = total;
#pragma omp barrier
        for (long before = 0; before < thread; before++) sum += totals[before];
#pragma omp simd reduction(inscan, + : sum)
        for (long i = start; i < end; i++) {
            sum += x[i];
#pragma omp scan inclusive(sum)
            y[i] = sum;
        }
    }
}

void histogram(In x, int *restrict bins, long n) {
    for (long bin = 0; bin < 1024; bin++) bins[bin] = 0;
#pragma omp parallel for reduction(+ : bins[:1024])
    for (long i = 0; i < n; i++) bins[(int)((x[i] + 1) * 511.5f)]++;
}

void spmv(const int *rows, const int *cols, In values, In x, Out y, long n, long entries) {
#pragma omp parallel for
    for (long first = 0; first < n; first += 1024) {
        long entry = 0;
        for (long end = entries; entry < end;) {
            long middle = (entry + end) / 2;
            if (rows[middle] < first) entry = middle + 1; else end = middle;
        }
        for (long row = first; row < least(first + 1024, n); row++) {
            float sum = 0;
            for (; entry < entries && rows[entry] == row; entry++) sum += values[entry] * x[cols[entry]];
            y[row] = sum;
        }
    }
}

void kmeans(In points, In centres, Out next, long n) {
    enum { CENTRES = 64, FEATURES = 16 };
    float by_feature[FEATURES][CENTRES], sums[CENTRES * FEATURES] = {0}, counts[CENTRES] = {0};
    for (int c = 0; c < CENTRES; c++)
        for (int k = 0; k < FEATURES; k++) by_feature[k][c] = centres[c * FEATURES + k];
#pragma omp parallel for reduction(+ : sums, counts) firstprivate(by_feature)
    for (long i = 0; i < n; i++) {
        const float *point = points + i * FEATURES;
        float squared[CENTRES], shortest = 1e30f;
#pragma omp simd reduction(min : shortest)
        for (int c = 0; c < CENTRES; c++) {
            float sum = 0;
#pragma GCC unroll 16
            for (int k = 0; k < FEATURES; k++) sum += (point[k] - by_feature[k][c]) * (point[k] - by_feature[k][c]);
            squared[c] = sum, shortest = sum < shortest ? sum : shortest;
        }
        int nearest = CENTRES;
#pragma omp simd reduction(min : nearest)
        for (int c = 0; c < CENTRES; c++) {
            int candidate = squared[c] == shortest ? c : CENTRES;
            nearest = candidate < nearest ? candidate : nearest;
        }
        for (int k = 0; k < FEATURES; k++) sums[nearest * FEATURES + k] += point[k];
        counts[nearest]++;
    }
    for (int at = 0; at < CENTRES * FEATURES; at++) next[at] = sums[at] / counts[at / FEATURES];
}

// The payoffs of the two normal draws that Box and Muller make of two words. A sine would become a scalar `sincosf`.
static inline float payoffs(float spot, uint32_t first, uint32_t second) {
    float radius = 0.3f * sqrtf(-2 * logf((int)((first >> 8) + 1) * 0x1p-24f));
    float angle = (int)(second >> 8) * (6.2831853f * 0x1p-24f);
    float a = spot * expf(-0.025f + radius * cosf(angle)) - 100;
    float b = spot * expf(-0.025f + radius * cosf(angle - 1.5707963f)) - 100;
    return (a > 0 ? a : 0) + (b > 0 ? b : 0);
}

// The words come from Philox4x32-10, four to a counter.
void monte_carlo(In spot, Out mean, long paths) {
    long counters = (paths + 3) / 4;
    double total = 0;
#pragma omp parallel for reduction(+ : total)
    for (long first = 0; first < counters; first += 4096) {
        float sum = 0, price = *spot;
        int count = least(4096, counters - first);
#pragma omp simd reduction(+ : sum)
        for (int i = 0; i < count; i++) {
            uint32_t a = (uint32_t)first + i, b = 0, c = 0, d = 0;
#pragma GCC unroll 10
            for (uint32_t round = 0; round < 10; round++) {
                uint32_t high_a = (uint64_t)a * 0xD2511F53u >> 32, high_c = (uint64_t)c * 0xCD9E8D57u >> 32;
                uint32_t low_a = a * 0xD2511F53u, low_c = c * 0xCD9E8D57u;
                a = high_c ^ b ^ (100 + round * 0x9E3779B9u), b = low_c;
                c = high_a ^ d ^ (round * 0xBB67AE85u), d = low_a;
            }
            sum += payoffs(price, a, b) + payoffs(price, c, d);
        }
        total += sum;
    }
    *mean = total / (4 * counters);
}

static inline void heat_row(In up, In u, In down, Out next, long n) {
    next[0] = u[0] + 0.2f * (up[0] + down[0] + u[1] - 4 * u[0]);
#pragma omp simd
    for (long j = 1; j < n - 1; j++) next[j] = u[j] + 0.2f * (up[j] + down[j] + u[j - 1] + u[j + 1] - 4 * u[j]);
    next[n - 1] = u[n - 1] + 0.2f * (up[n - 1] + down[n - 1] + u[n - 2] - 4 * u[n - 1]);
}

void heat(In start, float *result, float *spare, In zeros, long rows, long cols) {
#pragma omp parallel
    for (int step = 0; step < 100; step++) {
        const float *from = step == 0 ? start : step % 2 ? spare : result;
        float *to = step % 2 ? result : spare;
#pragma omp for
        for (long i = 0; i < rows; i++) {
            const float *u = from + i * cols;
            heat_row(i > 0 ? u - cols : zeros, u, i + 1 < rows ? u + cols : zeros, to + i * cols, cols);
        }
    }
}

// Time is outside a block of trajectories, so that the loop over them fills vectors.
void lorenz(In x0, In y0, In z0, Out xs, Out ys, Out zs, long n) {
    enum { BLOCK = 256 };
#pragma omp parallel for
    for (long first = 0; first < n; first += BLOCK) {
        float x[BLOCK], y[BLOCK], z[BLOCK];
        long count = least(BLOCK, n - first);
        copy(x0 + first, x, count), copy(y0 + first, y, count), copy(z0 + first, z, count);
        for (int step = 0; step < 250; step++)
#pragma omp simd
            for (long i = 0; i < count; i++) {
                float mx = x[i] + 0.001f * (10 * (y[i] - x[i]));
                float my = y[i] + 0.001f * (x[i] * (28 - z[i]) - y[i]);
                float mz = z[i] + 0.001f * (x[i] * y[i] - 8.0f / 3 * z[i]);
                x[i] += 0.002f * (10 * (my - mx));
                y[i] += 0.002f * (mx * (28 - mz) - my);
                z[i] += 0.002f * (mx * my - 8.0f / 3 * mz);
            }
        copy(x, xs + first, count), copy(y, ys + first, count), copy(z, zs + first, count);
    }
}

void mandelbrot(In re, In im, int *restrict counts, long n) {
#pragma omp parallel for schedule(dynamic, 1024)
    for (long i = 0; i < n; i++) {
        float x = 0, y = 0;
        int count = 0;
        for (; count < 250 && x * x + y * y <= 4; count++) {
            float next = x * x - y * y + re[i];
            y = 2 * x * y + im[i], x = next;
        }
        counts[i] = count;
    }
}
