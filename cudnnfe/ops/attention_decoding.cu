// Attention for one query. Lengths and the batch come at run time, so none compiles anything.
//   ELEMENT, PTX_TYPE    the type of the matrices, and its name in PTX
//   KEY_WIDTH, VALUE_WIDTH
//   ROWS                 the heads of q that a block takes, 8 or 16. They share one head of k.
//   WARPS, BLOCKS        in a block, and on a multiprocessor
//   PAGED, BIASED        whether there is a page table, and a bias
//
// A block takes one split of the keys, and each of its warps 16 keys at a time. Rows go from memory
// straight into the operands of mma: that orders their columns oddly, which a sum over them ignores.

#include "compiler/kernels/elements.cuh"
#include "ops/attention_bias.cuh"

using Size = long long;
using Bits = ELEMENT::Bits;
using Piece = Bytes<16>;

constexpr int HALVES = ROWS / 8, CHUNKS = (KEY_WIDTH + 31) / 32, SPANS = (VALUE_WIDTH + 63) / 64;
// A part of a head's result is its weighted values, its largest score, and the sum of its weights.
constexpr int TOP = VALUE_WIDTH, TOTAL = TOP + 1, PART = TOP + 2;
constexpr float LOWEST = -3.402823466e38f;

struct Steps { Size entry, head, row; };
struct Shape {
    Size groups, group, splits;          // `group` heads of q share each of k's `groups` heads
    Size keys, sees_one, window;         // with a mask from the top left, the query sees one key
    Size page_bits, pages, pool;         // `pages` are those of an entry
    Size is_bfloat16;
    Steps q, k, v, bias;                 // the bias's last is along the keys
};

#ifdef __CUDA_ARCH__
// Add the product of a warp's 16 by 16 and 16 by 8 matrices to c.
template <typename> inline void multiply(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    asm volatile("mma.sync.aligned.m16n8k16.row.col.f32." PTX_TYPE "." PTX_TYPE ".f32 "
                 "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
                 : "+f"(c[0]), "+f"(c[1]), "+f"(c[2]), "+f"(c[3])
                 : "r"(a[0]), "r"(a[1]), "r"(a[2]), "r"(a[3]), "r"(b0), "r"(b1));
}
// Load what will not be needed again, so that it is the first to leave the caches.
inline Piece streamed(const Piece* at) {
    uint4 x = __ldcs((const uint4*)at);
    return {x.x, x.y, x.z, x.w};
}
inline void prefetch(const void* at) { asm volatile("prefetch.global.L2 [%0];" : : "l"(at)); }
#endif

inline int within(int x, int most) { return max(0, min(x, most)); }
inline Piece piece(const Bits* at, bool is_there) { return is_there ? streamed((const Piece*)at) : Piece{}; }

// Put element i of two pieces into one word.
inline unsigned paired(const Piece& low, const Piece& high, int i) {
    unsigned a = low.words[i / 2], b = high.words[i / 2];
    return i % 2 ? a >> 16 | b & 0xffff0000 : a & 0xffff | b << 16;
}

// One column of a part.
struct Column {
    float sum = 0, top = LOWEST, total = 0;

    void add(const Column& other) {
        float raised = fmaxf(top, other.top), ours = __expf(top - raised), theirs = __expf(other.top - raised);
        sum = sum * ours + other.sum * theirs, total = total * ours + other.total * theirs, top = raised;
    }
    void add(const float* part, int column) { add({part[column], part[TOP], part[TOTAL]}); }

    void finish(Bits* o, float* stats, const float* sink, int column) {
        if (sink) add({0, *sink, 1});
        o[column] = ELEMENT::write(total == 0 ? 0 : sum / total);
        if (stats && !column) *stats = total == 0 ? 0 : top + logf(total);
    }
};

// With one split it writes o and the statistics, and with more the parts that `merge` takes.
extern "C" __global__ void __launch_bounds__(32 * WARPS, BLOCKS)
    decode(Bits* o, float* stats, const float* sinks, float* parts, const Bits* q, const Bits* k, const Bits* v,
           const Bits* bias, const int* table, const int* lengths_q, const int* lengths_kv, float scale, float cap,
           const Shape s) {
    const int warp = threadIdx.x / 32, g = threadIdx.x % 32 / 4, t = threadIdx.x % 4;  // as PTX names them
    const unsigned tiles = (s.group + ROWS - 1) / ROWS, groups = s.groups, splits = s.splits;
    const int tile = blockIdx.x % tiles, shared_head = blockIdx.x / tiles % groups;
    const int split = blockIdx.x / tiles / groups % splits, entry = blockIdx.x / tiles / groups / splits;
    const int first_head = shared_head * s.group + tile * ROWS, heads = min(int(s.group) - tile * ROWS, ROWS);

    int end = lengths_kv ? within(lengths_kv[entry], s.keys) : s.keys;
    if (lengths_q && lengths_q[entry] < 1) end = 0;
    if (s.sees_one) end = min(end, 1);
    int start = s.window ? max(end - int(s.window), 0) : 0;
    const int share = (end - start + 16 * splits - 1) / (16 * splits) * 16;
    start += split * share, end = min(end, start + share);

    auto row_of = [&](const Bits* x, const Steps& steps, int key) {
        x += shared_head * steps.head;
        if (!PAGED) return x + entry * steps.entry + key * steps.row;
        int page = key < end ? within(table[entry * s.pages + (key >> s.page_bits)], s.pool - 1) : 0;
        return x + page * steps.entry + (key & (1 << s.page_bits) - 1) * steps.row;
    };

    Piece queries[2][CHUNKS] = {};
#pragma unroll
    for (int h = 0; h < HALVES; h++)
#pragma unroll
        for (int c = 0; c < CHUNKS; c++) {
            const Bits* row = q + entry * s.q.entry + (first_head + g + 8 * h) * s.q.head;
            queries[h][c] = piece(row + 32 * c + 8 * t, g + 8 * h < heads && 32 * c + 8 * t < KEY_WIDTH);
        }

    // This thread has the heads g and g + 8, and of the 16 keys from `at` the scores of four.
    auto own_key = [&](int at, int j) { return at + 2 * t + j % 2 + 8 * (j / 2); };
    Piece keys[2][CHUNKS], values[4][SPANS];
    Bits added[HALVES][4];
    auto load_keys = [&](int at) {
#pragma unroll
        for (int n = 0; n < 2; n++) {
            const int key = at + 8 * n + g;
            const Bits* row = row_of(k, s.k, key) + 8 * t;
#pragma unroll
            for (int c = 0; c < CHUNKS; c++) keys[n][c] = piece(row + 32 * c, key < end && 32 * c + 8 * t < KEY_WIDTH);
        }
    };
    auto load_values = [&](int at) {
#pragma unroll
        for (int j = 0; j < 4; j++) {
            const int key = own_key(at, j);
#pragma unroll
            for (int h = 0; h < HALVES * BIASED; h++) {
                Size place = entry * s.bias.entry + (first_head + g + 8 * h) * s.bias.head + key * s.bias.row;
                added[h][j] = key < end && g + 8 * h < heads ? bias[place] : 0;
            }
            const Bits* row = row_of(v, s.v, key) + 8 * g;
#pragma unroll
            for (int c = 0; c < SPANS; c++) values[j][c] = piece(row + 64 * c, key < end && 64 * c + 8 * g < VALUE_WIDTH);
        }
    };

    auto prefetch_rows = [&](int at) {
        const int key = at + threadIdx.x % 16;
        const bool is_key = threadIdx.x % 32 < 16;
        const Bits* row = is_key ? row_of(k, s.k, key) : row_of(v, s.v, key);
#pragma unroll
        for (int c = 0; c < max(KEY_WIDTH, VALUE_WIDTH); c += 64)
            if (key < end && c < (is_key ? KEY_WIDTH : VALUE_WIDTH)) prefetch(row + c);
    };

    // The next rows are brought to the L2 cache at once, and into registers as soon as those are free.
    float top[2] = {LOWEST, LOWEST}, total[2] = {}, sums[SPANS][8][2 * HALVES] = {};
    load_keys(start + 16 * warp), load_values(start + 16 * warp);
    for (int at = start + 16 * warp; at < end; at += 16 * WARPS) {
        prefetch_rows(at + 16 * WARPS);
        float products[2][4] = {};
#pragma unroll
        for (int i = 0; i < 4 * CHUNKS; i += 2) {
            const unsigned *low = queries[0][i / 4].words + i % 4, *high = queries[1][i / 4].words + i % 4;
#pragma unroll
            for (int n = 0; n < 2; n++) {
                const unsigned* key = keys[n][i / 4].words + i % 4;
                multiply<ELEMENT>(products[n], {low[0], high[0], low[1], high[1]}, key[0], key[1]);
            }
        }
        load_keys(at + 16 * WARPS);

        unsigned weights[4] = {};
        float earlier[HALVES];
#pragma unroll
        for (int h = 0; h < HALVES; h++) {
            float scores[4], raised = top[h];
#pragma unroll
            for (int j = 0; j < 4; j++) {
                float score = products[j / 2][2 * h + j % 2] * scale;
                if (cap) score = cap * tanhf(__fdividef(score, cap));
                if (BIASED) score += ELEMENT::read(s.is_bfloat16 ? tamed(added[h][j]) : added[h][j]);
                scores[j] = own_key(at, j) < end ? score : __uint_as_float(0xff800000);
                raised = fmaxf(raised, scores[j]);
            }
            raised = fmaxf(raised, __shfl_xor_sync(~0u, raised, 1));
            raised = fmaxf(raised, __shfl_xor_sync(~0u, raised, 2));
            earlier[h] = __expf(top[h] - raised), top[h] = raised, total[h] *= earlier[h];
#pragma unroll
            for (int j = 0; j < 4; j++) {
                float weight = __expf(scores[j] - raised);
                total[h] += weight, weights[j / 2 * 2 + h] |= unsigned(ELEMENT::write(weight)) << 16 * (j % 2);
            }
        }

#pragma unroll
        for (int i = 0; i < 8 * SPANS; i++) {
            float *own = sums[i / 8][i % 8], all[4] = {};
#pragma unroll
            for (int j = 0; j < 2 * HALVES; j++) all[j] = own[j] * earlier[j / 2];
            multiply<ELEMENT>(all, weights, paired(values[0][i / 8], values[1][i / 8], i % 8),
                              paired(values[2][i / 8], values[3][i / 8], i % 8));
#pragma unroll
            for (int j = 0; j < 2 * HALVES; j++) own[j] = all[j];
        }
        load_values(at + 16 * WARPS);
    }

    __shared__ float of_warps[WARPS][ROWS][PART];
#pragma unroll
    for (int h = 0; h < HALVES; h++) {
        float* part = of_warps[warp][g + 8 * h];
        total[h] += __shfl_xor_sync(~0u, total[h], 1), total[h] += __shfl_xor_sync(~0u, total[h], 2);
        if (!t) part[TOP] = top[h], part[TOTAL] = total[h];
#pragma unroll
        for (int i = 0; i < 16 * SPANS; i++) {
            int column = i / 16 * 64 + 16 * t + i % 16;
            if (column < VALUE_WIDTH) part[column] = sums[i / 16][i % 8][2 * h + i / 8 % 2];
        }
    }
    __syncthreads();
    for (int i = threadIdx.x; i < heads * VALUE_WIDTH; i += 32 * WARPS) {
        int head = first_head + i / VALUE_WIDTH, column = i % VALUE_WIDTH;
        Size row = entry * s.groups * s.group + head;
        Column found;
#pragma unroll
        for (int other = 0; other < WARPS; other++) found.add(of_warps[other][i / VALUE_WIDTH], column);
        if (!parts) {
            found.finish(o + row * VALUE_WIDTH, stats ? stats + row : nullptr, sinks ? sinks + head : nullptr, column);
            continue;
        }
        float* part = parts + (row * splits + split) * PART;
        part[column] = found.sum;
        if (!column) part[TOP] = found.top, part[TOTAL] = found.total;
    }
}

// A block joins the parts of one head. Four neighbouring threads share a column, to hide their waits.
extern "C" __global__ void merge(Bits* o, float* stats, const float* sinks, const float* parts, Size heads,
                                 Size splits) {
    const int column = threadIdx.x / 4;
    const Size row = blockIdx.x;
    Column found;
#pragma unroll 8
    for (int split = threadIdx.x % 4; split < int(splits); split += 4) found.add(parts + (row * splits + split) * PART, column);
    for (int distance = 1; distance < 4; distance *= 2)
        found.add({__shfl_xor_sync(~0u, found.sum, distance), __shfl_xor_sync(~0u, found.top, distance),
                   __shfl_xor_sync(~0u, found.total, distance)});
    if (threadIdx.x % 4) return;
    found.finish(o + row * VALUE_WIDTH, stats ? stats + row : nullptr, sinks ? sinks + row % heads : nullptr, column);
}
