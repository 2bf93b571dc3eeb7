// A vector at the address of any element. Some drivers split `vload` and `vstore` into narrower accesses.
typedef $T __attribute__((aligned($BYTES))) unaligned_$T;

INLINE $T load_private_$T(const $S *p) { return *(const unaligned_$T *)p; }

INLINE void store_private_$T($S *p, $T value) { *(unaligned_$T *)p = value; }

INLINE $T load_aligned_$T(global const $S *p) { return *(global const $T *)p; }

INLINE void store_aligned_$T(global $S *p, $T value) { *(global $T *)p = value; }

// The first `live` elements, and then the last of them again. It is rare, and a kernel may have dozens, so it is not inlined.
static __attribute__((noinline)) void read_lanes_$T($S *lanes, global const $S *p, long stride, int live) {
    #pragma unroll 1
    for (int lane = 0; lane < $N; lane++) lanes[lane] = p[max(min(lane, live - 1), 0) * stride];
}

static __attribute__((noinline)) void write_lanes_$T(const $S *lanes, global $S *p, long stride, int live) {
    #pragma unroll 1
    for (int lane = 0; lane < min(live, $N); lane++) p[lane * stride] = lanes[lane];
}

INLINE $T load_tail_$T(global const $S *p, long stride, int live) {
    $S lanes[$N];
    read_lanes_$T(lanes, p, stride, live);
    return load_private_$T(lanes);
}

INLINE void store_tail_$T(global $S *p, long stride, int live, $T value) {
    $S lanes[$N];
    store_private_$T(lanes, value);
    write_lanes_$T(lanes, p, stride, live);
}

INLINE $T load_$T(global const $S *p, int live) {
    if (LIKELY(live >= $N)) return *(global const unaligned_$T *)p;
#if defined(LOAD_WORDS) && $WORDS
    union { int$R words[$REGISTERS]; $T whole; } v;
    for (int k = 0; k < $REGISTERS; k++) v.words[k] = LOAD_WORDS((const int *)(size_t)p + k * $R, live * $WORDS - k * $R);
    return convert_$U($LANES < live) ? v.whole : ($T)p[max(live, 1) - 1];
#else
    return load_tail_$T(p, 1, live);
#endif
}

INLINE void store_$T(global $S *p, int live, $T value) {
    if (LIKELY(live >= $N)) {
        *(global unaligned_$T *)p = value;
        return;
    }
#if defined(STORE_WORDS) && $WORDS
    union { $T whole; int$R words[$REGISTERS]; } v = {value};
    for (int k = 0; k < $REGISTERS; k++) STORE_WORDS((int *)(size_t)p + k * $R, live * $WORDS - k * $R, v.words[k]);
#else
    store_tail_$T(p, 1, live, value);
#endif
}

INLINE void store_strided_$T(global $S *p, long stride, int live, $T value) {
    if (LIKELY(live >= $N)) $DEALT;
    else store_tail_$T(p, stride, live, value);
}

INLINE $T load_strided_$T(global const $S *p, long stride, int live) {
    if (LIKELY(live >= $N)) return ($T)($STRIDED);
    return load_tail_$T(p, stride, live);
}

INLINE $T gather_$T(global const $S *p, $L at) { return ($T)($GATHERED); }

// For positions that each exceed the one before by at most 1: their ends tell whether they are consecutive.
INLINE $T load_creeping_$T(global const $S *p, $L at) {
    if (LIKELY(at.$LAST - at.s0 == $N - 1)) return load_$T(p + at.s0, $N);
    return all(at == at.s0) ? ($T)p[at.s0] : gather_$T(p, at);
}

// OpenCL's own `prefetch` does nothing on a CPU.
INLINE void fetch_early_$T(global const $S *p) {
#ifdef __x86_64__
    __builtin_prefetch((const void *)(size_t)p);
#endif
}

INLINE $T load_ahead_$T(global const $S *p, long ahead, int live) {
    fetch_early_$T(p + ahead);
    return load_$T(p, live);
}

INLINE void store_ahead_$T(global $S *p, long ahead, int live, $T value) {
    fetch_early_$T(p + ahead);
    store_$T(p, live, value);
}

// For a stride from 2 to 4, shuffles are several times as quick as a gather. The last load ends at the last element.
INLINE $T load_spaced_$T(global const $S *p, int stride, int live) {
    if (!LIKELY(live >= $N)) return load_tail_$T(p, stride, live);
    int last = ($N - 1) * (stride - 1), page = 4096 / $BYTES;
    $T a = load_ahead_$T(p, page, $N), b = load_ahead_$T(p + min($N, last), page, $N);
    if (stride == 2) return ($T)($EVERY_2);
    $T c = load_ahead_$T(p + min(2 * $N, last), page, $N);
    if (stride == 3) return ($T)($EVERY_3);
    $T d = load_ahead_$T(p + last, page, $N);
    return ($T)($EVERY_4);
}

INLINE $T wrapping_add_$T($T a, $T b) { return as_$T(($U)(($P)as_$U(a) + ($P)as_$U(b))); }

INLINE $T wrapping_sub_$T($T a, $T b) { return as_$T(($U)(($P)as_$U(a) - ($P)as_$U(b))); }

INLINE $T wrapping_mul_$T($T a, $T b) { return as_$T(($U)(($P)as_$U(a) * ($P)as_$U(b))); }

INLINE $T wrapping_neg_$T($T a) { return wrapping_sub_$T(($T)0, a); }

INLINE $T wrapping_abs_$T($T a) { return a < ($T)0 ? wrapping_neg_$T(a) : a; }

// A launch has one dimension, so this changes no bit. But the driver cannot see through it.
INLINE $T opaque_$T($T a) { return a | ($T)get_group_id(1); }

INLINE $T wrapping_shl_$T($T a, $T b) { return as_$T(($U)(($P)as_$U(a) << (as_$U(b) & ($U)($BITS - 1)))); }

INLINE $T wrapping_shr_$T($T a, $T b) { return a >> (b & ($T)($BITS - 1)); }

// The divisor, or 1 where the division would trap.
INLINE $T safe_divisor_$T($T a, $T b) { return b == ($T)0 || (a == ($T)$MIN && b == ($T)(-1)) ? ($T)1 : b; }

INLINE $T total_div_$T($T a, $T b) { return b == ($T)0 ? ($T)0 : a / safe_divisor_$T(a, b); }

INLINE $T total_rem_$T($T a, $T b) { return a % safe_divisor_$T(a, b); }

INLINE $T integer_signum_$T($T a) { return a > ($T)0 ? ($T)1 : a == ($T)0 ? ($T)0 : ($T)(-1); }

INLINE $T maximum_$T($T a, $T b) { return (a > b) | (a != a) ? a : b; }

INLINE $T minimum_$T($T a, $T b) { return (a < b) | (a != a) ? a : b; }

INLINE $T magnitude_$T($T a) { return as_$T(as_$U(a) & (~($U)0 >> 1)); }

INLINE $T with_sign_$T($T a, $T b) { return as_$T(as_$U(magnitude_$T(a)) | (as_$U(b) & ~(~($U)0 >> 1))); }

INLINE $T float_signum_$T($T a) { return a != a ? a : with_sign_$T(($T)1, a); }

// Not every driver converts NaN to the integer 0.
INLINE $T nan_to_zero_$T($T a) { return a != a ? ($T)0 : a; }

// Quicker than a CPU driver's `convert_int_sat`. The greatest `int` is the complement of the least.
INLINE $I saturated_int_$T($T a) {
    $T least = ($T)(-0x1p31f), bounded = a > least ? a : least;
    return (a == a) & (convert_$I(a >= 0x1p31f ? least : bounded) ^ (a >= 0x1p31f));
}

// A bit for each lane that is true.
INLINE uint lane_bits_$T($T tests) {
#if defined(__AVX__) && $N >= 8
    union { $T whole; float8 parts[$N / 8]; } v = {tests};
    return __builtin_ia32_movmskps256(v.parts[0]) | __builtin_ia32_movmskps256(v.parts[$N / 8 - 1]) << ($N - 8);
#else
    uint bits = 0;
    $COLLECTED;
    return bits;
#endif
}

INLINE int lowest_bit_$T($T bits) { return $BITS - 1 - clz(bits & -bits); }

// Unsigned numbers in the order of a sort: the zeros tie, and every NaN is last.
INLINE $U float_key_$T($T a) {
    $U sign = ~(~($U)0 >> 1), magnitude = as_$U(a) & ~sign;
    return magnitude > as_$U(($T)INFINITY) ? ~($U)0 : as_$U(a) & sign ? sign - magnitude : sign + magnitude;
}

INLINE $U integer_key_$T($T a) { return as_$U(a) ^ as_$U(($T)$MIN); }

INLINE void store_digits_$T(int *p, $T keys, int shift, int mask) { *($I *)p = convert_$I(keys >> shift) & mask; }

// The sum of `value` over the earlier work-items of a group of 256. `sums` has 272 elements, and is free after a barrier.
INLINE $T sum_before_$T($T value, local $T *sums) {
    int item = get_local_id(0);
    sums[item] = value;
    barrier(CLK_LOCAL_MEM_FENCE);
    if (item < 16) {
        $T sum = 0;
        #pragma unroll
        for (int k = 0; k < 16; k++) {
            $T own = sums[item * 16 + k];
            sums[item * 16 + k] = sum;
            sum += own;
        }
        sums[256 + item] = sum;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    value = sums[item];
    #pragma unroll
    for (int k = 0; k < 15; k++) value += k < item / 16 ? sums[256 + k] : 0;
    return value;
}

INLINE $T rsqrt_$T($T a) { return ($T)1 / sqrt(a); }

// exp(x) = 2^n exp(r). Adding 1.5 * 2^23 rounds x / ln 2 and leaves n in the low bits.
// The scale is applied in two halves, so that overflow and subnormal results come out right.
INLINE $T exp_$T($T x) {
    x = x > 89.0f ? ($T)89.0f : x;
    x = x < -104.0f ? ($T)(-104.0f) : x;
    $T shifted = fma(x, ($T)1.442695041f, ($T)12582912.0f), n = shifted - 12582912.0f;
    $T r = fma(n, ($T)(-1.42860682e-6f), fma(n, ($T)(-0.693145751953125f), x));
    $T p = fma(($T)0.0013814515f, r, ($T)0.00836875569f);
    p = fma(p, r, ($T)0.0416683927f);
    p = fma(p, r, ($T)0.166665196f);
    p = fma(p, r, ($T)0.49999994f);
    p = 1.0f + fma(r * r, p, r);
    $U whole = as_$U(shifted) - 0x4b400000u, part = as_$U(as_$I(whole) >> 1);
    return p * as_$T((part + 127u) << 23) * as_$T((whole - part + 127u) << 23);
}

// As the exponential, but 2^n (exp(r) - 1) + (2^n - 1). It is halved until the end, so that 2^128 is never needed.
INLINE $T exp_m1_$T($T x) {
    $T bounded = x > 89.0f ? ($T)89.0f : x < -20.0f ? ($T)(-20.0f) : x;
    $T shifted = fma(bounded, ($T)1.442695041f, ($T)12582912.0f), n = shifted - 12582912.0f;
    $T r = fma(n, ($T)(-1.42860682e-6f), fma(n, ($T)(-0.693145751953125f), bounded));
    $T p = fma(($T)(1.0f / 5040), r, ($T)(1.0f / 720));
    p = fma(p, r, ($T)(1.0f / 120));
    p = fma(p, r, ($T)(1.0f / 24));
    p = fma(p, r, ($T)(1.0f / 6));
    p = fma(p, r, ($T)0.5f);
    $T scale = as_$T((as_$U(shifted) - 0x4b400000u + 126u) << 23);
    return magnitude_$T(x) < 0x1p-25f ? x : 2.0f * fma(scale, fma(r * r, p, r), scale - 0.5f);
}

// A power of two keeps the squares in range.
INLINE $T hypot_$T($T x, $T y) {
    $T a = magnitude_$T(x), b = magnitude_$T(y), larger = a > b ? a : b;
    $T scale = larger > 0x1p50f ? ($T)0x1p-70f : larger < 0x1p-50f ? ($T)0x1p90f : ($T)1;
    $T length = sqrt(fma(a * scale, a * scale, (b * scale) * (b * scale))) * as_$T(0x7f000000u - as_$U(scale));
    return (a == INFINITY) | (b == INFINITY) ? ($T)INFINITY : length;
}

// ln(x) = e ln 2 + ln(1 + f), with 1 + f between sqrt(1/2) and sqrt(2).
INLINE $T ln_$T($T x) {
    $U bits = as_$U(x < FLT_MIN ? x * 8388608.0f : x) - 0x3f3504f3u;
    $T e = as_$T((as_$I(bits) >> 23) + 0x4b400000) - (x < FLT_MIN ? ($T)12582935.0f : ($T)12582912.0f);
    $T f = as_$T((bits & 0x7fffffu) + 0x3f3504f3u) - 1.0f;
    $T p = fma(($T)(-0.0763625428f), f, ($T)0.127636328f);
    p = fma(p, f, ($T)(-0.131605133f));
    p = fma(p, f, ($T)0.142015085f);
    p = fma(p, f, ($T)(-0.166233003f));
    p = fma(p, f, ($T)0.200012356f);
    p = fma(p, f, ($T)(-0.250008225f));
    p = fma(p, f, ($T)0.333333313f);
    $T y = fma(e, ($T)0.693145751953125f, f + fma(f * f, fma(f, p, ($T)(-0.5f)), e * 1.42860682e-6f));
    y = x < INFINITY ? y : x;
    return x <= 0.0f ? (x == 0.0f ? ($T)(-INFINITY) : ($T)NAN) : y;
}

INLINE $T tanh_$T($T x) {
    $T a = magnitude_$T(x), s = x * x;
    $T p = fma(($T)(-0.00515510468f), s, ($T)0.0201116465f);
    p = fma(p, s, ($T)(-0.0535669848f));
    p = fma(p, s, ($T)0.133292437f);
    p = fma(p, s, ($T)(-0.333331972f));
    return with_sign_$T(a < 0.7f ? fma(a * s, p, a) : 1.0f - 2.0f / (exp_$T(a + a) + 1.0f), x);
}

// In a vector with a lane beyond 2^23, PoCL reduces every lane as if it were that large. So the two kinds go apart.
INLINE $T sin_$T($T x) {
    $I is_small = magnitude_$T(x) < 0x1p23f;
    $T y = sin(is_small ? x : ($T)0);
    return LIKELY(all(is_small)) ? y : is_small ? y : sin(x);
}

INLINE $T cos_$T($T x) {
    $I is_small = magnitude_$T(x) < 0x1p23f;
    $T y = cos(is_small ? x : ($T)0);
    return LIKELY(all(is_small)) ? y : is_small ? y : cos(x);
}

INLINE $T tan_$T($T x) {
    $I is_small = magnitude_$T(x) < 0x1p23f;
    $T y = tan(is_small ? x : ($T)0);
    return LIKELY(all(is_small)) ? y : is_small ? y : tan(x);
}

// PoCL overflows a little before the largest double.
INLINE $T exp_to_the_limit_$T($T x) { return exp(x > 709.0 ? x - 1.0 : x) * (x > 709.0 ? ($T)M_E : ($T)1); }

// PoCL's `fmod` never returns if the quotient overflows. This is exact long division, 50 bits at a time.
INLINE $T float_rem_$T($T a, $T b) {
    $T divisor = fabs(b), rest = (divisor > 0.0) & (fabs(a) < HUGE_VAL) ? fabs(a) : ($T)NAN;
    while (any(rest >= divisor ? ($L)(-1) : ($L)0)) {
        $T unit = divisor;
        while (any(rest > unit * 0x1p50 ? ($L)(-1) : ($L)0)) unit = rest > unit * 0x1p50 ? unit * 0x1p50 : unit;
        $T next = fma(-trunc(rest / unit), unit, rest);
        rest = rest >= divisor ? (next < 0.0 ? next + unit : next) : rest;
    }
    return with_sign_$T(rest, a);
}

// PoCL's vectors of doubles go wrong on subnormal bases and on some overflows, but its scalars do not.
static __attribute__((noinline)) void raise_lanes_$T($S *bases, const $S *exponents) {
    #pragma unroll 1
    for (int lane = 0; lane < $N; lane++) bases[lane] = pow(bases[lane], exponents[lane]);
}

INLINE $T pow_$T($T x, $T y) {
    $S bases[$N], exponents[$N];
    store_private_$T(bases, x);
    store_private_$T(exponents, y);
    raise_lanes_$T(bases, exponents);
    return load_private_$T(bases);
}
