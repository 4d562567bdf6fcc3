// What cuDNN's attention needs around it. All sizes come at run time, so no length compiles anything.

#include "ops/attention_bias.cuh"
#include "ops/rows.cuh"

inline Size within(Size x, Size most) { return x < 0 ? 0 : x > most ? most : x; }
inline Size thread_number() { return blockIdx.x * 1ll * blockDim.x + threadIdx.x; }

struct Side { Size most, rows; };           // the longest sequence; the rows of a packed array
struct Place { Size batch, fold, token; };  // steps, in elements
struct Entries {
    Size count, real, folds;  // a sequence is `folds` entries, and those after the real ones are empty
    Side sides[2];            // queries and keys
    Place places[4];          // q, o, k and v
    Size pieces[3];           // in a token of each packed result
};

// Give each entry its lengths and, where the pointers are not null, its offsets. Whatever the caller's
// lengths and running totals hold, the results stay inside the arrays. A packed sequence that is
// longer than the caller said any would be gets NaN, in the result for the queries and in dk and dv.
extern "C" __global__ void describe(int* queries, int* keys, Size* q, Size* o, Size* k, Size* v,
                                    const int* given_q, const int* given_kv, const int* totals_q,
                                    const int* totals_kv, Bytes<16>* for_queries, Bytes<16>* dk,
                                    Bytes<16>* dv, const Entries e) {
    Size entry = thread_number(), starts[2], lengths[2];
    if (entry > e.count) return;
    bool real = entry < e.real, too_long = false;
    const int *given[] = {given_q, given_kv}, *totals[] = {totals_q, totals_kv};
    for (int i = 0; i < 2; i++) {
        Side side = e.sides[i];
        starts[i] = totals[i] ? within(totals[i][real ? entry : e.real], side.rows) : 0;
        Size length = !real       ? 0
                      : totals[i] ? within(totals[i][entry + 1], side.rows) - starts[i]
                      : given[i]  ? given[i][entry / e.folds]
                                  : side.most;
        too_long |= totals[i] && length > side.most;
        lengths[i] = within(length, totals[i] ? side.rows : side.most);
    }
    Bytes<16>* results[] = {for_queries, dk, dv};
    for (int i = 0; too_long && i < 3; i++)
        for (Size piece = 0; piece < lengths[i > 0] * e.pieces[i]; piece++)
            results[i][starts[i > 0] * e.pieces[i] + piece] = {~0u, ~0u, ~0u, ~0u};
    bool empty = too_long || !lengths[0] || !lengths[1];  // cuDNN skips an entry if both are 0
    if (entry < e.count) queries[entry] = empty ? 0 : lengths[0], keys[entry] = empty ? 0 : lengths[1];
    Size *offsets[] = {q, o, k, v}, last = real ? entry : e.real - 1;
    for (int i = 0; i < 4; i++) {
        if (!offsets[i]) continue;
        Place place = e.places[i];
        Size start = last / e.folds * place.batch + last % e.folds * place.fold;
        offsets[i][entry] = totals[i / 2] ? starts[i / 2] * place.token
                                          : start + (real ? 0 : e.sides[i / 2].most * place.token);
    }
}

// Widen a page table to `wide` columns, with every page inside the pool.
extern "C" __global__ void widen(int* to, const int* from, Size batch, Size columns, Size wide, Size pages) {
    Size i = thread_number(), column = i % wide;
    if (i < batch * wide) to[i] = column < columns ? within(from[i / wide * columns + column], pages - 1) : 0;
}

// Write dropout's seed and offset, and FP8's six factors, each in 16 bytes of its own. Each part of a
// batch has a seed of its own.
extern "C" __global__ void numbers(unsigned long long* random, const unsigned* seed, float* factors,
                                   const float* q, const float* k, const float* v, const float* o, float s,
                                   Size part) {
    if (random) random[0] = (seed[0] * 1ull << 32 | seed[1]) + part * 0x9e3779b97f4a7c15, random[2] = 0;
    const float all[] = {q ? *q : 1, k ? *k : 1, v ? *v : 1, o ? *o : 1, s, 1 / s};
    for (int i = 0; factors && i < 6; i++) factors[4 * i] = all[i];
}

struct Rows {
    Size pieces, rows, heads, folds, batch;  // of what is written
    Size read[4], write[4];                  // the steps of the last four, in pieces
};

inline Bytes<16> usable(Bytes<16> x) { return x; }
// The statistic of a row with no key may be -inf, which the backward would take from a score of -inf.
inline float usable(float x) { return x < -3.402823e38f ? 0 : x; }

// Copy the rows within each entry's length, unless `from` is null, and put zeros in the others.
// An array with running totals is packed: its entries start at those rows, and have no others.
template <typename T>
inline void move(T* to, const T* from, const int* to_totals, const int* from_totals, const int* lengths,
                 const Rows& r) {
    Size rest = thread_number(), piece = rest % r.pieces, read = piece, write = piece, places[4];
    const Size sizes[] = {r.rows, r.heads, r.folds, r.batch};
    rest /= r.pieces;
#pragma unroll
    for (int i = 0; i < 4; i++) {
        places[i] = rest % sizes[i], rest /= sizes[i];
        read += places[i] * r.read[i], write += places[i] * r.write[i];
    }
    if (rest) return;
    Size entry = places[3] * r.folds + places[2];
    if (lengths && places[0] >= lengths[entry]) {
        if (!to_totals) to[write] = T{};
        return;
    }
    if (to_totals && to_totals[entry] > 0) write += to_totals[entry] * r.write[0];
    if (from_totals && from_totals[entry] > 0) read += from_totals[entry] * r.read[0];
    if (from) to[write] = usable(from[read]);
}

extern "C" __global__ void move_rows(Bytes<16>* to, const Bytes<16>* from, const int* to_totals,
                                     const int* from_totals, const int* lengths, const Rows r) {
    move(to, from, to_totals, from_totals, lengths, r);
}

extern "C" __global__ void move_stats(float* to, const float* from, const int* lengths, const Rows r) {
    move(to, from, nullptr, nullptr, lengths, r);
}

struct Bias { Size sizes[4], planned[4], steps[4], is_bfloat16; };  // from the keys outwards

// Copy a bias into zeros of the plan's dims, 8 keys to a thread.
extern "C" __global__ void place_bias(Bytes<16>* to, const unsigned short* from, const Bias b) {
    Size rest = thread_number() * 8, key = rest % b.planned[0], count = b.sizes[0] - key;
    rest /= b.planned[0], from += key * b.steps[0];
#pragma unroll
    for (int i = 1; i < 4; i++) {
        Size place = rest % b.planned[i];
        rest /= b.planned[i], from += place * b.steps[i];
        if (place >= b.sizes[i]) count = 0;
    }
    if (rest) return;
    Bytes<16> made = {};
#pragma unroll
    for (int i = 0; i < 8; i++) {
        unsigned x = i < count ? from[i * b.steps[0]] : 0;
        made.words[i / 2] |= (b.is_bfloat16 ? tamed(x) : x) << i % 2 * 16;
    }
    to[thread_number()] = made;
}
