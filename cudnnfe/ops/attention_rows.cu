// The rows that cuDNN's attention gets wrong. A warp takes one query at a time, and mostly has nothing to do.
//   ELEMENT  the type of the matrices

#include "compiler/kernels/elements.cuh"

using Size = long long;
using Bits = ELEMENT::Bits;
constexpr float LOWEST = -3.402823466e38f;

inline float read(Bits x) { return ELEMENT::read(x); }
inline Bits write(float x) { return ELEMENT::write(x); }

struct Steps { Size entry, head, row; };
struct Shape {
    Size entries, heads, queries, keys;  // of the scores
    Size causal, from_end, window;       // each may be 0
    Size width, value_width, group;      // `group` heads of q share one of k
    Size page, pages;                    // the keys in a page, and the pages of an entry
    Steps q, k, v, o, bias;
};

// A query, and the keys from `first` to before `end` that it sees.
struct Query {
    Size number, entry, head, row, first = 0, end = 0;
    int lane = threadIdx.x % 32;

    Query(Size number, const Shape& s, const int* lengths_q, const int* lengths_kv) : number(number) {
        row = number % s.queries, head = number / s.queries % s.heads, entry = number / s.queries / s.heads;
        if (entry >= s.entries) return;
        Size queries = lengths_q ? lengths_q[entry] : s.queries, keys = lengths_kv ? lengths_kv[entry] : s.keys;
        if (row >= queries) return;
        Size after = row + 1 + (s.from_end ? keys - queries : 0);
        end = s.causal ? min(after, keys) : keys;
        if (s.window) first = max(after - s.window, 0ll);
    }
    Size at(Steps steps, const Size* offsets = nullptr) const {
        return (offsets ? offsets[entry] : entry * steps.entry) + head * steps.head + row * steps.row;
    }
};

inline Size warp_number() { return (blockIdx.x * 1ll * blockDim.x + threadIdx.x) / 32; }

inline float warp_sum(float x) {
    for (int distance = 16; distance; distance /= 2) x += __shfl_xor_sync(~0u, x, distance);
    return x;
}

// A number from 0 to 1, by SplitMix64.
inline float uniform(unsigned long long seed, unsigned long long count) {
    unsigned long long x = seed + count * 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9, x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return (x >> 40) * 0x1p-24f;
}

// cuDNN reads a cache in tiles, and gives what lies beyond a length the weight 0. A NaN there still
// reaches the result. So compute again each row that has one, from the keys that it sees.
extern "C" __global__ void mend(Bits* o, float* stats, const Bits* q, const Bits* k, const Bits* v,
                                const Bits* bias, const int* table, const int* lengths_q, const int* lengths_kv,
                                const Size* q_offsets, const Size* o_offsets, const float* factors,
                                const unsigned long long* seed, const float* sinks, const float* slopes,
                                float scale, float cap, float dropout, const Shape s) {
    Query query(warp_number(), s, lengths_q, lengths_kv);
    if (query.entry >= s.entries || query.row >= lengths_q[query.entry]) return;
    o += query.at(s.o, o_offsets), q += query.at(s.q, q_offsets);
    float spoilt = 0;
    for (Size i = query.lane; i < s.value_width; i += 32) spoilt += read(o[i]) != read(o[i]);
    if (!warp_sum(spoilt)) return;

    constexpr int EACH = 8;  // of the result's columns in a thread
    if (factors) scale *= factors[0] * factors[4];
    for (Size column = query.lane; column - query.lane < s.value_width; column += 32 * EACH) {
        float top = sinks ? fmaxf(sinks[query.head], LOWEST) : LOWEST;
        float total = sinks ? __expf(sinks[query.head] - top) : 0, sums[EACH] = {};
        for (Size key = query.first; key < query.end; key++) {
            Size page = table ? table[query.entry * s.pages + key / s.page] : query.entry;
            auto at = [&](Steps x) { return page * x.entry + query.head / s.group * x.head + key % s.page * x.row; };
            float score = 0;
            for (Size i = query.lane; i < s.width; i += 32) score += read(q[i]) * read(k[at(s.k) + i]);
            score = warp_sum(score) * scale;
            if (cap) score = cap * tanhf(score / cap);
            if (bias) score += read(bias[query.at(s.bias) + key]);
            if (slopes) score += slopes[query.head] * (key - query.row);
            float raised = fmaxf(top, score), earlier = __expf(top - raised), weight = __expf(score - raised);
            top = raised, total = total * earlier + weight;
            if (seed) weight *= (uniform(*seed, query.number * s.keys + key) >= dropout) / (1 - dropout);
#pragma unroll
            for (int i = 0; i < EACH; i++)
                if (column + 32 * i < s.value_width)
                    sums[i] = sums[i] * earlier + weight * read(v[at(s.v) + column + 32 * i]);
        }
        if (stats) stats[query.number] = top + logf(total);
        float factor = total == 0 ? 0 : (factors ? factors[8] * factors[12] : 1) / total;
#pragma unroll
        for (int i = 0; i < EACH; i++)
            if (column + 32 * i < s.value_width) o[column + 32 * i] = write(sums[i] * factor);
    }
}

// Where a huge bias swallows the scores of n keys, each has the weight 1 / n. But the row's statistic
// has swallowed log n too, so the backward takes each weight for 1. Dividing do by n makes up for it.
inline void share_out_row(const Query& query, Bits* d_o, float* stats, const Bits* bias, const Shape& s) {
    if (query.first >= query.end || fabsf(stats[query.number]) < 0x1p39f) return;
    bias += query.at(s.bias), d_o += query.at(s.o);
    float top = LOWEST, count = 0;
    for (Size key = query.first + query.lane; key < query.end; key += 32) top = fmaxf(top, read(bias[key]));
    for (int distance = 16; distance; distance /= 2) top = fmaxf(top, __shfl_xor_sync(~0u, top, distance));
    for (Size key = query.first + query.lane; key < query.end; key += 32) count += read(bias[key]) == top;
    count = warp_sum(count);
    if (!count || fabsf(top) < 0x1p39f) return;
    if (!query.lane) stats[query.number] = top;
    for (Size i = query.lane; i < s.value_width; i += 32) d_o[i] = write(read(d_o[i]) / count);
}

// A warp looks at so many `rows`, up to 32.
extern "C" __global__ void share_out(Bits* d_o, float* stats, const Bits* bias, const int* lengths_q,
                                     const int* lengths_kv, Size rows, const Shape s) {
    Size first = warp_number() * rows, end = min(first + rows, s.entries * s.heads * s.queries);
    Size own = first + threadIdx.x % 32;
    if (!warp_sum(own < end && !(fabsf(stats[own]) < 0x1p39f))) return;
    for (Size number = first; number < end; number++)
        share_out_row(Query(number, s, lengths_q, lengths_kv), d_o, stats, bias, s);
}
