// The kernels of sort.rs, which fills the holes: $T is the element, and $KEY gives it an unsigned key that $U holds.
// $LOAD, $KEYS and $DIGITS are for a CPU's vectors: they load elements, key them, and store one digit of each key.
// A line that ends in the name of `sort` or `argsort` is there only for that one.

kernel void insert_rows(
    global const $T *restrict in,
    global $T *restrict out, // sort
    global int *restrict out, // argsort
    long rows, long len, long batch)
{
    $U keys[$INSERTED];
    int order[$INSERTED];
    long first = get_group_id(0) * batch;
    for (long row = first; row < min(first + batch, rows); row++) {
        for (int i = 0; i < len; i++) {
            $U key = $KEY(in[row * len + i]);
            int at = i;
            for (; at > 0 && keys[at - 1] > key; at--) keys[at] = keys[at - 1], order[at] = order[at - 1];
            keys[at] = key, order[at] = i;
        }
        for (int i = 0; i < len; i++) out[row * len + i] = in[row * len + order[i]]; // sort
        for (int i = 0; i < len; i++) out[row * len + i] = order[i]; // argsort
    }
}

kernel void merge_rows(
    global const $T *restrict in,
    global $T *restrict out, // sort
    global int *restrict out, // argsort
    long rows, long len, long log_width)
{
    // A bitonic network on rows padded to a power of two. Ties go by position, which makes it stable.
    local $U keys[$MERGED];
    local int order[$MERGED];
    int item = get_local_id(0), bits = log_width, width = 1 << bits;
    long first = (long)get_group_id(0) * ($MERGED >> bits);
    for (int slot = item; slot < $MERGED; slot += 256) {
        long row = first + (slot >> bits);
        int i = order[slot] = slot & (width - 1);
        keys[slot] = row < rows && i < len ? $KEY(in[row * len + i]) : ~($U)0;
    }
    for (int size = 2; size <= width; size *= 2) {
        for (int stride = size / 2; stride > 0; stride /= 2) {
            barrier(CLK_LOCAL_MEM_FENCE);
            for (int pair = item; pair < $MERGED / 2; pair += 256) {
                int low = 2 * pair - (pair & (stride - 1)), high = low ^ (2 * stride == size ? size - 1 : stride);
                $U a = keys[low], b = keys[high];
                int i = order[low], j = order[high];
                if (a > b || (a == b && i > j)) keys[low] = b, keys[high] = a, order[low] = j, order[high] = i;
            }
        }
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int slot = item; slot < $MERGED; slot += 256) {
        long row = first + (slot >> bits);
        int i = slot & (width - 1);
        if (row < rows && i < len) out[row * len + i] = in[row * len + order[slot]]; // sort
        if (row < rows && i < len) out[row * len + i] = order[slot]; // argsort
    }
}

kernel void count_digits(
    global const $T *restrict in, global uint *restrict counts,
    long len, long chunk, long parts, long shift, long digit_count)
{
    long row = get_group_id(0) / parts, part = get_group_id(0) % parts;
    uint count[2][$MOST_DIGITS];
    for (int digit = 0; digit < digit_count; digit++) count[0][digit] = count[1][digit] = 0;
    for (long first = part * chunk, end = min(first + chunk, len); first < end; first += 256) {
        global const $T *block = in + row * len + first;
        int digits[256] __attribute__((aligned(64))), live = min(end - first, 256l);
        for (int i = 0; i < live; i += $LANES) {
            $DIGITS(digits + i, $KEYS($LOAD(block + i, 4096 / sizeof *block, live - i)), shift, digit_count - 1);
        }
        // Neighbours have counters of their own, so that a run of one digit does not wait on each count.
        #pragma unroll 4
        for (int i = 0; i < live; i++) count[i & 1][digits[i]]++;
    }
    for (int digit = 0; digit < digit_count; digit++) {
        counts[(row * digit_count + digit) * parts + part] = count[0][digit] + count[1][digit];
    }
}

kernel void move_digits(
    global const $T *restrict in, global const uint *ends, global $T *restrict out,
    global const int *positions, global int *restrict moved, // argsort
    long len, long chunk, long parts, long shift, long digit_count)
{
    long row = get_group_id(0) / parts, part = get_group_id(0) % parts;
    uint next[$MOST_DIGITS];
    for (int digit = 0; digit < digit_count; digit++) {
        next[digit] = digit + part > 0 ? ends[(row * digit_count + digit) * parts + part - 1] : 0;
    }
    for (long first = part * chunk, end = min(first + chunk, len); first < end; first += 256) {
        global const $T *block = in + row * len + first;
        int digits[256] __attribute__((aligned(64))), live = min(end - first, 256l);
        for (int i = 0; i < live; i += $LANES) {
            $DIGITS(digits + i, $KEYS($LOAD(block + i, 4096 / sizeof *block, live - i)), shift, digit_count - 1);
        }
        #pragma unroll 4
        for (int i = 0; i < live; i++) {
            long to = row * len + next[digits[i]]++;
            $FETCH_EARLY(out + to + 16);
            out[to] = block[i];
            moved[to] = shift == 0 ? first + i : positions[row * len + first + i]; // argsort
        }
    }
}

kernel void count_tile(
    global const $T *restrict in, global uint *restrict counts, long len, long chunk, long parts, long shift)
{
    local uint count[256];
    long row = get_group_id(0) / parts, part = get_group_id(0) % parts, start = row * len + part * chunk;
    int item = get_local_id(0), live = min(chunk, len - part * chunk);
    $T own[$SHARE];
    #pragma unroll
    for (int k = 0; k < $SHARE; k++) own[k] = in[start + min(k * 256 + item, live - 1)];
    count[item] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (int k = 0; k < $SHARE; k++) {
        if (k * 256 + item < live) atomic_inc(&count[$KEY(own[k]) >> (int)shift & 255]);
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    counts[(row * 256 + item) * parts + part] = count[item];
}

kernel void move_tile(
    global const $T *restrict in, global const uint *ends, global $T *restrict out,
    global const int *positions, global int *restrict moved, // argsort
    long len, long chunk, long parts, long shift)
{
    // The tile is put in order first, so that the elements of one digit leave side by side. A word is a digit above
    // the slot that it came from. Slots past the end take the last digit, and so stay last.
    local $T elements[$SHARE * 256];
    local uint words[$SHARE * 256], counters[9 * 256], sums[256 + 16], targets[256], is_unstable;
    long row = get_group_id(0) / parts, part = get_group_id(0) % parts, start = row * len + part * chunk;
    int item = get_local_id(0), live = min(chunk, len - part * chunk), first = item / 32 * $SHARE * 32 + item % 32;
    uint target = item + part > 0 ? ends[(row * 256 + item) * parts + part - 1] : 0, own[$SHARE], rank[$SHARE];
    #pragma unroll
    for (int k = 0; k < $SHARE; k++) {
        int slot = first + k * 32;
        $T element = in[start + min(slot, live - 1)];
        uint digit = $KEY(element) >> (int)shift & 255;
        elements[slot] = element;
        own[k] = (slot < live ? digit : 255) << 16 | slot;
    }
    #pragma unroll
    for (int team = 0; team < 8; team++) counters[team * 256 + item] = 0;
    if (item == 0) is_unstable = 0;
    barrier(CLK_LOCAL_MEM_FENCE);

    // A team of 32 work-items ranks its slots by counting. That is stable if the device serves the team in order, as
    // GPUs do but do not promise, so the order is checked.
    int team_start = item / 32 * 256;
    #pragma unroll
    for (int k = 0; k < $SHARE; k++) rank[k] = atomic_inc(&counters[team_start + (own[k] >> 16)]);
    barrier(CLK_LOCAL_MEM_FENCE);
    uint sum = 0;
    #pragma unroll
    for (int team = 0; team < 8; team++) sum += counters[team * 256 + item];
    sum = $SUM_BEFORE(sum, sums);
    targets[item] = target - sum;
    #pragma unroll
    for (int team = 0; team < 8; team++) {
        uint count = counters[team * 256 + item];
        counters[team * 256 + item] = sum;
        sum += count;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (int k = 0; k < $SHARE; k++) words[counters[team_start + (own[k] >> 16)] + rank[k]] = own[k];
    barrier(CLK_LOCAL_MEM_FENCE);
    bool is_sorted = true;
    #pragma unroll
    for (int k = 0; k < $SHARE; k++) is_sorted &= words[max(k * 256 + item - 1, 0)] <= words[k * 256 + item];
    if (!is_sorted) atomic_inc(&is_unstable);
    barrier(CLK_LOCAL_MEM_FENCE);

    // Failing that, two stable rounds of four bits. A work-item ranks consecutive words, with 16 counters in one
    // register. Two halfwords of padding after each 16 spread the group's counts over the banks.
    local ushort *counts = (local ushort *)counters;
    int column = item + item / 16 * 2, first_bit = is_unstable ? 16 : 24;
    for (int k = 0; k < $SHARE && first_bit == 16; k++) {
        int slot = k * 256 + item;
        words[slot] = (slot < live ? (uint)($KEY(elements[slot]) >> (int)shift & 255) : 255) << 16 | slot;
    }
    for (int bit = first_bit; bit < 24; bit += 4) {
        barrier(CLK_LOCAL_MEM_FENCE);
        ulong seen = 0, ranks = 0;
        #pragma unroll
        for (int k = 0; k < $SHARE; k++) {
            own[k] = words[item * $SHARE + k];
            int place = 4 * (own[k] >> bit & 15);
            ranks |= (seen >> place & 15) << 4 * k;
            seen += 1ul << place;
        }
        #pragma unroll
        for (int k = 0; k < 16; k++) counts[k * 288 + column] = seen >> 4 * k & 15;
        barrier(CLK_LOCAL_MEM_FENCE);
        sum = 0;
        #pragma unroll
        for (int k = 0; k < 16; k++) sum += counts[item * 18 + k];
        sum = $SUM_BEFORE(sum, sums);
        #pragma unroll
        for (int k = 0; k < 16; k++) {
            uint count = counts[item * 18 + k];
            counts[item * 18 + k] = sum;
            sum += count;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll
        for (int k = 0; k < $SHARE; k++) {
            words[counts[(own[k] >> bit & 15) * 288 + column] + (ranks >> 4 * k & 15)] = own[k];
        }
    }

    barrier(CLK_LOCAL_MEM_FENCE);
    #pragma unroll
    for (int k = 0; k < $SHARE; k++) {
        int slot = k * 256 + item;
        uint word = words[slot], from = word & 0xffff;
        long to = row * len + (uint)(targets[word >> 16] + slot);
        if (slot < live) out[to] = elements[from];
        if (slot < live) moved[to] = shift == 0 ? part * chunk + from : positions[start + from]; // argsort
    }
}
