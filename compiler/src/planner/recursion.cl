($PARAMETERS
    uint lanes, uint turns, global uchar *finished, volatile global uint *control, global uint *parked,
    global uint *arena, global uint *status)
{
    enum { UNFINISHED, EXHAUSTED, ABANDONED, NEXT_LANE, CHUNKS_TAKEN, CHUNKS, WORKERS };
    enum { IDLE, RETIRED, RETURNING, GIVING_UP, CALLING, BLOCK };
    enum { FRAMES = $FRAMES, FRAME = $FRAME_WORDS, PREVIOUS = FRAMES * FRAME, NEXT, CHUNK };
    if (get_global_id(0) >= control[WORKERS]) return;

    // A worker's stack is a chain of chunks, numbered from 1, which it keeps from lane to lane.
    global uint *own = parked + get_global_id(0) * $PARKED_WORDS;
    uint at = own[0], lane = own[1], depth = own[2], first = own[3], chunk = own[4];
$UNPARK
    for (uint turn = 0; turn < turns && at != RETIRED; turn++) {
        if (at == IDLE) {
            lane = atomic_inc(&control[NEXT_LANE]);
            if (lane >= lanes) {
                at = RETIRED;
            } else if (!finished[lane]) {
$START
                at = $RUNS && !control[ABANDONED] ? BLOCK : GIVING_UP;
            }
        }
        uint pushed[FRAME] = {0};
$BLOCKS
        if (at == CALLING && depth == $MAX_DEPTH) {
            atomic_min(status, $TOO_DEEP);
            atomic_xchg(&control[ABANDONED], 1);
            at = GIVING_UP;
        }
        if (at == CALLING) {
            if (depth % FRAMES == 0) {
                uint next = chunk ? arena[(size_t)(chunk - 1) * CHUNK + NEXT] : first;
                if (!next) {
                    next = atomic_inc(&control[CHUNKS_TAKEN]) + 1;
                    if (next > control[CHUNKS]) {
                        atomic_xchg(&control[EXHAUSTED], 1);
                        return;
                    }
                    arena[(size_t)(next - 1) * CHUNK + PREVIOUS] = chunk;
                    arena[(size_t)(next - 1) * CHUNK + NEXT] = 0;
                    if (chunk) arena[(size_t)(chunk - 1) * CHUNK + NEXT] = next;
                    else first = next;
                }
                chunk = next;
            }
            global uint *frame = arena + (size_t)(chunk - 1) * CHUNK + depth++ % FRAMES * FRAME;
            for (int word = 0; word < FRAME; word++) frame[word] = pushed[word];
            at = BLOCK;
        }
        if (at == GIVING_UP) {
            $ANSWERS depth = chunk = 0;
            at = RETURNING;
        }
        if (at == RETURNING && depth == 0) {
$FINISH
            finished[lane] = 1;
            at = IDLE;
        }
        if (at == RETURNING) {
            global const uint *frame = arena + (size_t)(chunk - 1) * CHUNK + --depth % FRAMES * FRAME;
            if (depth % FRAMES == 0) chunk = frame[PREVIOUS];
            at = frame[0];
$RESTORE
        }
    }
    if (at != RETIRED) atomic_xchg(&control[UNFINISHED], 1);
    own[0] = at, own[1] = lane, own[2] = depth, own[3] = first, own[4] = chunk;
$PARK
}
