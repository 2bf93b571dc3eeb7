// The kernels of sort.rs, which fills the holes: $T is the element, and $KEY gives it an unsigned key that $U holds.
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
    global const $T *restrict in, global uint *restrict counts, long len, long chunk, long parts, long shift)
{
    long row = get_group_id(0) / parts, part = get_group_id(0) % parts;
    uint count[256];
    for (int digit = 0; digit < 256; digit++) count[digit] = 0;
    for (long i = part * chunk; i < min((part + 1) * chunk, len); i++) count[$KEY(in[row * len + i]) >> shift & 255]++;
    for (int digit = 0; digit < 256; digit++) counts[(row * 256 + digit) * parts + part] = count[digit];
}

kernel void move_digits(
    global const $T *restrict in, global const uint *ends, global $T *restrict out,
    global const int *positions, global int *restrict moved, // argsort
    long len, long chunk, long parts, long shift)
{
    long row = get_group_id(0) / parts, part = get_group_id(0) % parts;
    uint next[256];
    for (int digit = 0; digit < 256; digit++) {
        next[digit] = digit + part > 0 ? ends[(row * 256 + digit) * parts + part - 1] : 0;
    }
    for (long i = part * chunk; i < min((part + 1) * chunk, len); i++) {
        $T x = in[row * len + i];
        long to = row * len + next[$KEY(x) >> shift & 255]++;
        out[to] = x;
        moved[to] = shift == 0 ? i : positions[row * len + i]; // argsort
    }
}

kernel void count_tile(
    global const $T *restrict in, global uint *restrict counts, long len, long chunk, long parts, long shift)
{
    local uint count[256];
    long row = get_group_id(0) / parts, part = get_group_id(0) % parts, start = row * len + part * chunk;
    int item = get_local_id(0), live = min(chunk, len - part * chunk);
    count[item] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int slot = item; slot < live; slot += 256) atomic_inc(&count[$KEY(in[start + slot]) >> shift & 255]);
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
    local uint words[$SLOTS], sums[256 + 16], targets[256];
    // For each half digit and work-item, a count. Two of padding after each 16 spread them over the banks.
    local ushort counts[18 * 256];
    long row = get_group_id(0) / parts, part = get_group_id(0) % parts, start = row * len + part * chunk;
    int item = get_local_id(0), live = min(chunk, len - part * chunk), column = item + item / 16 * 2;
    targets[item] = item + part > 0 ? ends[(row * 256 + item) * parts + part - 1] : 0;
    #pragma unroll
    for (int k = 0; k < 15; k++) {
        int slot = k * 256 + item;
        uint digit = $KEY(in[start + min(slot, live - 1)]) >> shift & 255;
        words[slot] = (slot < live ? digit : 255) << 16 | slot;
    }

    // Two stable rounds of four bits. A work-item ranks 15 consecutive words, with 16 counters in one register.
    for (int bit = 16; bit < 24; bit += 4) {
        barrier(CLK_LOCAL_MEM_FENCE);
        uint own[15];
        ulong seen = 0, ranks = 0;
        #pragma unroll
        for (int k = 0; k < 15; k++) {
            own[k] = words[item * 15 + k];
            int place = 4 * (own[k] >> bit & 15);
            ranks |= (seen >> place & 15) << 4 * k;
            seen += 1ul << place;
        }
        #pragma unroll
        for (int k = 0; k < 16; k++) counts[k * 288 + column] = seen >> 4 * k & 15;
        barrier(CLK_LOCAL_MEM_FENCE);

        uint sum = 0;
        #pragma unroll
        for (int k = 0; k < 16; k++) sum += counts[item * 18 + k];
        sums[item] = sum;
        barrier(CLK_LOCAL_MEM_FENCE);
        if (item < 16) {
            sum = 0;
            for (int k = item * 16; k < item * 16 + 16; k++) sum += sums[k], sums[k] = sum - sums[k];
            sums[256 + item] = sum;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        sum = sums[item];
        for (int k = 0; k < item / 16; k++) sum += sums[256 + k];
        #pragma unroll
        for (int k = 0; k < 16; k++) {
            uint count = counts[item * 18 + k];
            counts[item * 18 + k] = sum;
            sum += count;
        }
        barrier(CLK_LOCAL_MEM_FENCE);
        #pragma unroll
        for (int k = 0; k < 15; k++) words[counts[(own[k] >> bit & 15) * 288 + column] + (ranks >> 4 * k & 15)] = own[k];
    }

    barrier(CLK_LOCAL_MEM_FENCE);
    for (int slot = item; slot < live; slot += 256) {
        uint digit = words[slot] >> 16;
        if (slot == 0 || words[slot - 1] >> 16 != digit) targets[digit] -= slot;
    }
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int slot = item; slot < live; slot += 256) {
        uint word = words[slot], from = word & 0xffff;
        long to = row * len + (uint)(targets[word >> 16] + slot);
        out[to] = in[start + from];
        moved[to] = shift == 0 ? part * chunk + from : positions[start + from]; // argsort
    }
}
