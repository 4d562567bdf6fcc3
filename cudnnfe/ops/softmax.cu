// Softmax, its logarithm and their gradients, for sizes and strides that are given at run time.
//   LOG, BACKWARD  0 or 1;  A, B, OUT  the types of x, nothing and y, or of dy, y and dx
//   A_SPACED, B_SPACED, OUT_SPACED  as in Vector;  DEPTH  the vectors that a thread loads at a time
//   ACROSS  1 if a vector has an element of each of several slices, and 0 if it lies along one
//   EDGES  1 if a slice may start or end within a vector;  ONCE  1 if its threads load it in one go
//   STAGE  WHOLE for one launch, or SUMMARIZE and then FINISH where blocks share a slice

#include "ops/slices.cuh"

constexpr int SLICES = ACROSS ? VECTOR : 1, RUN = ACROSS ? 1 : VECTOR, BATCH = LANES * DEPTH * RUN;
enum Stage { WHOLE, SUMMARIZE, FINISH };
constexpr bool KEEPS = ONCE && STAGE == WHOLE && !LOG && !BACKWARD && DEPTH * VECTOR <= 32;  // its terms
constexpr bool PADS = ACROSS && VECTOR < 4;  // with what adds nothing, which costs less than a test

// A root is never subnormal where the result is not 0, which saves the test for that.
inline float exponential(float x) {
#ifdef __CUDA_ARCH__
    if (sizeof(OUT) == 2) {
        asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(x) : "f"(x * 0.72134752f));
        return x * x;
    }
#endif
    return __expf(x);
}

// What the results need to know of their slice. `top` is never -inf, so a slice of -inf has the
// total 0, and its results are NaN.
struct alignas(8) Summary {
    float top = Max::NEUTRAL, total = 0;

    void raise(float new_top) {
        if (!BACKWARD) total *= exponential(top - new_top), top = new_top;
    }
    float term(float a, float b) const { return !BACKWARD ? exponential(a - top) : LOG ? a : a * b; }
    void join(Summary other) {
        raise(fmaxf(top, other.top)), other.raise(top);
        total += other.total;
    }
    void finish() { total = BACKWARD ? total : LOG ? logf(total) : __fdividef(1, total); }
    float result(float a, float b) const {
        if (BACKWARD) return LOG ? a - exponential(b) * total : b * (a - total);
        return LOG ? a - top - total : exponential(a - top) * total;
    }
};

// A slice is cut into `parts` of `length`. The threads of a part go through it twice, and keep the
// last batch from the first time to the second.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) softmax(
    const A* __restrict__ a, const B* __restrict__ b, OUT* __restrict__ out, Summary* of_parts,
    const Layout<3> layout, Size slices, Size size, Size parts, Size length
) {
    // The second of two launches starts with what the cache has of the first.
    unsigned tile = STAGE == FINISH ? gridDim.x - 1 - blockIdx.x : blockIdx.x, part = 0;
    if (unsigned tiles = gridDim.x / unsigned(parts); STAGE != WHOLE) part = tile / tiles, tile %= tiles;
    Size slice = (Size(tile) * GROUPS + group()) * SLICES, first = STAGE == WHOLE ? 0 : part * length;
    int count = slice >= slices ? 0 : STAGE == WHOLE ? size : min(length, size - first);

    auto step = [&](int array, bool spaced) { return ACROSS || spaced ? layout.step(array) : 1; };
    auto spacing = [&](int array) { return ACROSS ? Index(layout.of[array].strides[0]) : layout.step(array); };
    Size a_step = step(0, A_SPACED), b_step = step(1, B_SPACED), out_step = step(2, OUT_SPACED);
    Size out_start = layout.start(2, slice) + first * out_step;
    // Vectors start where the result's are aligned. Each element before or after them has a thread.
    int head = EDGES && !OUT_SPACED ? min(int(-out_start & RUN - 1), count) : 0, body = count - head & -RUN;
    a += layout.start(0, slice) + (first + head) * a_step;
    b += layout.start(1, slice) + (first + head) * b_step;
    out += out_start + head * out_step;

    Vector<A, A_SPACED> as[DEPTH];
    Vector<B, B_SPACED> bs[DEPTH];
    Vector<A, true, 1> a_edges[2];
    Vector<B, true, 1> b_edges[2];
    int at = lane() * RUN;
    auto each_vector = [&](auto function) {
        UNROLLED for (int k = 0; k < DEPTH; k++)
            if (k * LANES * RUN < body - at) function(k, k * LANES * RUN);
    };
    auto each_element = [&](auto function) {
        UNROLLED for (int k = 0; k < DEPTH; k++)
            if (PADS || k * LANES * RUN < body - at) UNROLLED for (int i = 0; i < VECTOR; i++) function(k, i);
    };
    auto each_edge = [&](auto function) {
        if (lane() < head) function(a_edges[0], b_edges[0], lane() - head);
        if (EDGES && lane() < count - head - body) function(a_edges[1], b_edges[1], body + lane());
    };
    auto load = [&] {
        const A* from_a = a + at * a_step;
        const B* from_b = b + at * b_step;
        UNROLLED for (int k = 0; k < DEPTH * PADS; k++) {
            as[k].set([](int) { return BACKWARD ? 0 : -__uint_as_float(0x7f800000); });
            bs[k] = {};
        }
        each_vector([&](int k, int on) {
            as[k].load(from_a + on * a_step, spacing(0)), bs[k].load(from_b + on * b_step, spacing(1));
        });
    };

    Summary summaries[SLICES];
    float terms[DEPTH][VECTOR], values[SLICES];
    auto each_slice = [&](auto function) {
        UNROLLED for (int i = 0; i < SLICES; i++) function(summaries[i], values[i], i);
    };
    each_edge([&](auto& x, auto& y, int place) { x.load(a + place * a_step), y.load(b + place * b_step); });
    if (STAGE == FINISH) {
        if (!ONCE) at += max(body - 1 - at, 0) / BATCH * BATCH;
        load();
#pragma unroll 4
        for (int other = lane(); other < (count ? int(parts) : 0); other += LANES)
            each_slice([&](Summary& own, float, int i) { own.join(of_parts[other * slices + slice + i]); });
    } else {
        for (;; at += BATCH) {
            load();
            each_slice([](Summary& own, float& top, int) { top = own.top; });
            each_element([&](int k, int i) { values[i % SLICES] = fmaxf(values[i % SLICES], as[k][i]); });
            each_edge([&](auto& x, auto&, int) { values[0] = fmaxf(values[0], x[0]); });
            if (ONCE && !BACKWARD) reduce(values, Max());
            each_slice([](Summary& own, float top, int) { ONCE ? void(own.top = top) : own.raise(top); });
            each_element([&](int k, int i) {
                summaries[i % SLICES].total += terms[k][i] = summaries[i % SLICES].term(as[k][i], bs[k][i]);
            });
            if (ONCE || at + BATCH >= body) break;
        }
        each_edge([&](auto& x, auto& y, int) { summaries[0].total += summaries[0].term(x[0], y[0]); });
    }
    if (!BACKWARD && (!ONCE || STAGE == FINISH)) {
        each_slice([](Summary& own, float& top, int) { top = own.top; });
        reduce(values, Max());
        each_slice([](Summary& own, float top, int) { own.raise(top); });
    }
    each_slice([](Summary& own, float& total, int) { total = own.total; });
    reduce(values, Add());
    each_slice([&](Summary& own, float total, int i) {
        own.total = total;
        if (STAGE == SUMMARIZE && count && !lane()) of_parts[part * slices + slice + i] = own;
        own.finish();
    });
    if (STAGE == SUMMARIZE) return;

    each_edge([&](auto& x, auto& y, int place) {
        round_into(out[place * out_step], summaries[0].result(x[0], y[0]));
    });
    for (;; load()) {
        OUT* to = out + at * out_step;
        each_vector([&](int k, int on) {
            Vector<OUT, OUT_SPACED> results;
            results.set([&](int i) {
                const Summary& own = summaries[i % SLICES];
                return KEEPS ? terms[k][i] * own.total : own.result(as[k][i], bs[k][i]);
            });
            results.store<true>(to + on * out_step, spacing(2));
        });
        if (ONCE || (at -= BATCH) < 0) break;
    }
}
