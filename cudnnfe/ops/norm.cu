// Layer norm and RMS norm, with the add before them and the activation after. The number of rows and
// their strides are given at run time. A row stays in registers, or else is cut into parts that do.
//   COLUMNS;  DEPTH  the vectors to a thread;  PACKED  1 if all rows follow each other with no gaps
//   CENTERED  1 for layer norm;  ACTIVATION  one of the structs below;  BACKWARD  0 or 1
//   SAVED  1 if the statistics are in memory;  SUMMARIZE  1 to store only each part's sums
//   X, RESIDUAL, WEIGHT, BIAS, OUT, DY  types;  SUM  that of the stored sum, or of its gradient
//   PARAMETER  that of the parameters' gradients;  X_SPACED and the like  as in Vector
//   STAGED  1 to pass the results through shared memory, and the inputs too if they are PACKED
//   AHEAD  how many tiles or turns on the cache should fetch;  EARLY  1 to load a turn ahead
//
// The rows come as samples of `rows` each, with `tiles` blocks to a part, and a weight and a bias.

#include "ops/slices.cuh"
#include "ops/staging.cuh"

constexpr int LENGTH = LANES * DEPTH * VECTOR;
constexpr int PARTS = (COLUMNS + Size(LENGTH) - 1) / LENGTH;
enum { OF_X, OF_RESIDUAL, OF_DY, OF_SUM, OF_NUMBER, ARRAYS };  // a row's number is that in the results

struct identity {
    static float value(float z) { return z; }
    static float slope(float) { return 1; }
};
struct relu {
    static float value(float z) { return z < 0 ? 0 : z; }
    static float slope(float z) { return z > 0; }
};
struct gelu {
    static float share(float z) { return 0.5f + 0.5f * erff(z * 0.70710678f); }
    static float value(float z) { return z * share(z); }
    static float slope(float z) { return share(z) + z * 0.39894228f * __expf(-0.5f * z * z); }
};
inline float sigmoid(float z) { return __fdividef(1, 1 + __expf(-z)); }
struct silu {
    static float value(float z) { return z * sigmoid(z); }
    static float slope(float z) { return sigmoid(z) * (1 + z * (1 - sigmoid(z))); }
};
using swish = silu;
struct gelu_tanh {  // (1 + tanh(u)) / 2 is sigmoid(2 u)
    static float share(float z) { return sigmoid(1.59576912f * z * (1 + 0.044715f * z * z)); }
    static float value(float z) { return z * share(z); }
    static float slope(float z) {
        return share(z) * (1 + z * (1 - share(z)) * 1.59576912f * (1 + 0.134145f * z * z));
    }
};

using Values = float[DEPTH][VECTOR];
struct alignas(8) Pair { float first, second; };
struct Statistics { float mean, inverse; };

inline int length_of(int part) { return part < PARTS - 1 ? LENGTH : COLUMNS - Size(PARTS - 1) * LENGTH; }

inline Size start_of(const Layout<ARRAYS>& layout, int array, Size row) {
    return !PACKED ? layout.start(array, row) : array == OF_NUMBER ? row : row * COLUMNS;
}

// The rows that a block has at a time. `left` counts those of the sample from the first on.
struct Tile {
    const Layout<ARRAYS>& layout;
    Index first, left;
    bool wanted = group() < left;  // threads past the end repeat the last row, as they must reduce too
    int own = wanted ? group() : int(left) - 1;
    Index number = start_of(layout, OF_NUMBER, first + own);

    int height() const { return min(left, Index(GROUPS)); }
    template <int ARRAY, typename T> auto staged(T* array) const {
        return Staged<T, ARRAY, GROUPS * COLUMNS>{array + Size(first) * COLUMNS, height() * COLUMNS};
    }
    template <typename... T> void prefetch(int part, const T*... arrays) const {
        if (!PACKED || !AHEAD || thread() || left <= 0) return;
        int count = PARTS > 1 ? length_of(part) : height() * COLUMNS;
        (::prefetch(arrays + Size(first) * COLUMNS + Size(part) * LENGTH, count), ...);
    }
    template <int ARRAY, typename T> void fetch(const T* array) const {
        if constexpr (STAGED && PACKED && GIVEN<T>) staged<ARRAY>(array).fetch();
    }
    template <int ARRAY, typename T> void flush(T* array) const {
        if constexpr (STAGED && GIVEN<T>) staged<ARRAY>(array).flush();
    }
    // Where this thread's row is read from, and where it is written to.
    template <int ARRAY, typename T> const T* input(const T* array) const {
        if constexpr (STAGED && PACKED && GIVEN<T>) return staged<ARRAY>(array).copy() + own * COLUMNS;
        else return array + start_of(layout, ARRAY, first + own);
    }
    template <int ARRAY, typename T> T* result(T* array) const {
        if constexpr (STAGED && GIVEN<T>) return staged<ARRAY>(array).copy() + own * COLUMNS;
        else return array + Size(number) * COLUMNS;
    }
};

// A thread's share of the work.
struct Thread {
    int lane = ::lane();
    unsigned part, tile, sample;
    Size column;  // of its first vector

    Thread(unsigned block, unsigned tiles) : part(block % PARTS), tile(block / PARTS), sample(0) {
        if (tile >= tiles) sample = tile / tiles, tile %= tiles;
        column = Size(part) * LENGTH + lane * VECTOR;
    }

    // Call a function with the number of each of its vectors, and how far that is from the first.
    template <typename Function> void each_vector(Function function) const {
        UNROLLED for (int k = 0; k < DEPTH; k++) {
            int at = k * LANES * VECTOR, length = length_of(part);
            if (at + LANES * VECTOR <= length || at + lane * VECTOR < length) function(k, at);
        }
    }
    template <typename Function> void each_element(Function function) const {
        each_vector([&](int k, int) { UNROLLED for (int i = 0; i < VECTOR; i++) function(k, i); });
    }
    template <typename T, bool SPACED>
    void load(Vector<T, SPACED> (&vectors)[DEPTH], const T* row, Index spacing = 1) const {
        Size step = SPACED ? spacing : 1;
        each_vector([&](int k, int at) { vectors[k].load(row + column * step + at * step, spacing); });
    }

    float total(float value) const {
        float values[] = {value};
        reduce(values, Add());
        return values[0];
    }

    // The mean of its part of a row, and the sum of the squared distances from that.
    Pair moments_of(const Values& values) const {
        float sum = 0;
        each_element([&](int k, int i) { sum += values[k][i]; });
        float mean = CENTERED ? total(sum) / length_of(part) : 0;
        float sums[2] = {};
        each_element([&](int k, int i) {
            float distance = values[k][i] - mean;
            sums[0] += distance, sums[1] += distance * distance;
        });
        if (!CENTERED || (sizeof(X) < 4 && sizeof(RESIDUAL) < 4)) return {mean, total(sums[1])};
        reduce(sums, Add());  // a sum of floats rounds, and the distances show by how much
        float error = sums[0] * (1.0f / length_of(part));
        return {mean + error, sums[1] < error * sums[0] ? 0 : sums[1] - error * sums[0]};
    }

    // Those of a whole row, from its parts'.
    Pair joined(const Pair* moments) const {
        float sum = 0, squares = 0, guess = moments[0].first;
        for (int other = lane; other < PARTS; other += LANES)
            sum += (moments[other].first - guess) * length_of(other);
        float mean = CENTERED ? guess + total(sum) / COLUMNS : 0;
        for (int other = lane; other < PARTS; other += LANES) {
            float distance = moments[other].first - mean;
            squares += moments[other].second + distance * distance * length_of(other);
        }
        return {mean, total(squares)};
    }

    Statistics statistics_of(const Values& values, const Pair* moments, float epsilon) const {
        Pair whole = PARTS > 1 ? joined(moments) : moments_of(values);
        return {whole.first, rsqrtf(whole.second * (1.0f / COLUMNS) + epsilon)};
    }
};

inline float scaled_by(float x, const Vector<WEIGHT>& weights, int i) { return GIVEN<WEIGHT> ? x * weights[i] : x; }
inline float shifted_by(float x, const Vector<BIAS>& biases, int i) { return GIVEN<BIAS> ? x + biases[i] : x; }

#if !BACKWARD
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) normalize(
    const X* __restrict__ x, const RESIDUAL* __restrict__ residual, const WEIGHT* __restrict__ weight,
    const BIAS* __restrict__ bias, float* inverses, float* means, Pair* moments, SUM* __restrict__ sum,
    OUT* __restrict__ y, const Layout<ARRAYS> layout, Size rows, Size tiles, float epsilon
) {
    // The second of two launches starts with what the cache has of the first.
    Thread t(PARTS > 1 && !SUMMARIZE ? gridDim.x - 1 - blockIdx.x : blockIdx.x, tiles);
    Index first = Index(t.tile) * GROUPS;
    Tile tile{layout, Index(t.sample * rows + first), Index(rows - first)};
    Size number = tile.number;
    bool wanted = tile.wanted;
    tile.fetch<OF_X>(x), tile.fetch<OF_RESIDUAL>(residual);
    if (STAGED && PACKED) arrived();

    Vector<X, X_SPACED> xs[DEPTH];
    Vector<RESIDUAL, RESIDUAL_SPACED> residuals[DEPTH];
    Vector<WEIGHT> weights[DEPTH];
    Vector<BIAS> biases[DEPTH];
    t.load(xs, tile.input<OF_X>(x), layout.step(OF_X));
    t.load(residuals, tile.input<OF_RESIDUAL>(residual), layout.step(OF_RESIDUAL));
    Tile{layout, tile.first + AHEAD * GROUPS, tile.left - AHEAD * GROUPS}.prefetch(t.part, x, residual);
    Values values;
    t.each_vector([&](int k, int at) {
        auto added = [&](int i) { return GIVEN<RESIDUAL> ? xs[k][i] + residuals[k][i] : xs[k][i]; };
        Vector<SUM> sums;  // which is what the backward will read
        sums.set(added);
        if (wanted && !SUMMARIZE) sums.store(tile.result<OF_SUM>(sum) + t.column + at);
        UNROLLED for (int i = 0; i < VECTOR; i++) values[k][i] = GIVEN<SUM> ? sums[i] : added(i);
    });
    if (SUMMARIZE) {
        Pair found = t.moments_of(values);
        if (wanted && !t.lane) moments[number * PARTS + t.part] = found;
        return;
    }
    Statistics found = t.statistics_of(values, moments + number * PARTS, epsilon);
    if (!wanted && !STAGED) return;
    if (inverses && !t.column) {
        inverses[number] = found.inverse;
        if (CENTERED) means[number] = found.mean;
    }
    t.load(weights, weight + t.sample * Size(COLUMNS)), t.load(biases, bias + t.sample * Size(COLUMNS));
    t.each_vector([&](int k, int at) {
        Vector<OUT> ys;
        ys.set([&](int i) {
            float normal = (values[k][i] - found.mean) * found.inverse;
            return ACTIVATION::value(shifted_by(scaled_by(normal, weights[k], i), biases[k], i));
        });
        ys.store(tile.result<OF_NUMBER>(y) + t.column + at);
    });
    if (STAGED) __syncthreads();
    tile.flush<OF_SUM>(sum), tile.flush<OF_NUMBER>(y);
}
#else
constexpr int IN_A_WARP = TEAM < 32 ? 32 / LANES : APART, SETS = GROUPS / IN_A_WARP;  // of groups
alignas(16) __shared__ float of_set[SETS][SETS > 1 ? LENGTH : 1];

// Add up the sums of a block's sets, and store them in one row.
template <typename T> inline void store_sums(const Thread& t, const Values& sums, T* row) {
    __syncthreads();  // the last call's values have been read
    if (group() % IN_A_WARP == 0) t.each_vector([&](int k, int at) {
        auto store = [&](auto own, auto* to) {
            own.set([&](int i) { return sums[k][i]; });
            own.store(to + t.lane * VECTOR + at);
        };
        SETS > 1 ? store(Vector<float>(), of_set[group() / IN_A_WARP]) : store(Vector<T>(), row);
    });
    __syncthreads();
    for (int at = thread(); SETS > 1 && at < length_of(t.part); at += THREADS) {
        float total = 0;
        UNROLLED for (auto& set : of_set) total += set[at];
        round_into(row[at], total);
    }
}

// A block takes every `tiles`th tile in turn. It leaves its share of the parameters' gradients as a
// row of `d_weights` and of `d_biases`: of floats or, if it is the only one, as a PARAMETER.
extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT) normalize(
    const X* __restrict__ x, const RESIDUAL* __restrict__ residual, const WEIGHT* weight,
    const BIAS* bias, const float* inverses, const float* means, const Pair* moments,
    const SUM* __restrict__ d_sum, const DY* __restrict__ dy, OUT* dx, Pair* of_parts, void* d_weights,
    void* d_biases, const Layout<ARRAYS> layout, Size rows, Size tiles, float epsilon
) {
    Thread t(blockIdx.x, tiles);
    Values d_weight = {}, d_bias = {};
    Vector<X, X_SPACED> xs[DEPTH];
    Vector<RESIDUAL, RESIDUAL_SPACED> residuals[DEPTH];
    Vector<DY, DY_SPACED> dys[DEPTH];
    Statistics saved = {};
    auto tile_at = [&](Index first) { return Tile{layout, Index(t.sample * rows + first), Index(rows - first)}; };
    auto fetch = [&](const Tile& tile) {
        if (SAVED) saved = {CENTERED ? means[tile.number] : 0, inverses[tile.number]};
        tile.fetch<OF_X>(x), tile.fetch<OF_RESIDUAL>(residual), tile.fetch<OF_DY>(dy);
    };
    auto load = [&](const Tile& tile) {
        t.load(xs, tile.input<OF_X>(x), layout.step(OF_X));
        t.load(residuals, tile.input<OF_RESIDUAL>(residual), layout.step(OF_RESIDUAL));
        t.load(dys, tile.input<OF_DY>(dy), layout.step(OF_DY));
    };
    Index first = Index(t.tile) * GROUPS, stride = tiles * GROUPS;
    if (EARLY) load(tile_at(first));
    fetch(tile_at(first));
    for (; first < Index(rows); first += stride) {
        Tile tile = tile_at(first), next = tile_at(first + stride);
        bool is_last = next.left <= 0;
        Size number = tile.number;
        if (STAGED) arrived();
        tile_at(first + AHEAD * stride).prefetch(t.part, x, residual, dy, d_sum);
        if (!EARLY) load(tile);
        Vector<WEIGHT> weights[DEPTH];
        Vector<BIAS> biases[DEPTH];
        t.load(weights, weight + t.sample * Size(COLUMNS)), t.load(biases, bias + t.sample * Size(COLUMNS));
        float sums[2] = {};
        for (int other = t.lane; PARTS > 1 && !SUMMARIZE && other < PARTS; other += LANES) {
            Pair own = of_parts[number * PARTS + other];
            sums[0] += own.first, sums[1] += own.second;
        }
        Statistics found = saved;
        if (STAGED && PACKED) __syncthreads();
        if (STAGED && !is_last) fetch(next);

        Values normal, scaled;
        t.each_element([&](int k, int i) {
            normal[k][i] = GIVEN<RESIDUAL> ? xs[k][i] + residuals[k][i] : xs[k][i];
        });
        if (!SAVED) found = t.statistics_of(normal, moments + number * PARTS, epsilon);
        if (tile.wanted) t.each_element([&](int k, int i) {
            float n = normal[k][i] = (normal[k][i] - found.mean) * found.inverse;
            float dz = dys[k][i] * ACTIVATION::slope(shifted_by(scaled_by(n, weights[k], i), biases[k], i));
            d_weight[k][i] += dz * n, d_bias[k][i] += dz;
            scaled[k][i] = scaled_by(dz, weights[k], i);
            if (PARTS == 1 || SUMMARIZE) sums[0] += scaled[k][i] * n, sums[1] += CENTERED ? scaled[k][i] : 0;
        });
        Vector<SUM, SUM_SPACED> d_sums[DEPTH];
        t.load(d_sums, d_sum + start_of(layout, OF_SUM, tile.first + tile.own), layout.step(OF_SUM));
        if (EARLY && !is_last) load(next);
        if (!STAGED && !is_last) fetch(next);
        if (CENTERED) reduce(sums, Add());
        else sums[0] = t.total(sums[0]);
        if (SUMMARIZE) {
            if (tile.wanted && !t.lane) of_parts[number * PARTS + t.part] = {sums[0], sums[1]};
            continue;
        }

        float along = sums[0] * (1.0f / COLUMNS), mean = CENTERED ? sums[1] * (1.0f / COLUMNS) : 0;
        if (tile.wanted) t.each_vector([&](int k, int at) {
            Vector<OUT> dxs;
            dxs.set([&](int i) {
                float own = (scaled[k][i] - normal[k][i] * along - mean) * found.inverse;
                return GIVEN<SUM> ? own + d_sums[k][i] : own;
            });
            dxs.store(tile.result<OF_NUMBER>(dx) + t.column + at);
        });
        if (STAGED) __syncthreads();
        tile.flush<OF_NUMBER>(dx);
    }
    auto store = [&](Values& sums, void* to) {
        Size start = blockIdx.x / PARTS * Size(COLUMNS) + Size(t.part) * LENGTH;
        UNROLLED for (auto& each : sums) shuffle(each, 1, APART, Add()), shuffle(each, TEAM, 32, Add());
        tiles > 1 ? store_sums(t, sums, (float*)to + start) : store_sums(t, sums, (PARAMETER*)to + start);
    };
    if (GIVEN<PARAMETER> && GIVEN<WEIGHT>) store(d_weight, d_weights);
    if (GIVEN<PARAMETER> && GIVEN<BIAS>) store(d_bias, d_biases);
}
#endif
