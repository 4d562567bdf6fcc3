// What the norms and the softmaxes share. A slice is the elements that are reduced together.
//   AXES  how many axes number the slices;  VECTOR  the elements that a thread moves at a time
//   LANES  the threads that share a slice;  APART  how far they are from each other in the block
//   GROUPS  such sets in a block;  RESIDENT  the blocks that a multiprocessor must have room for
//   INDEX  a type that holds each stride, and the number of slices

#include "ops/rows.cuh"

#define UNROLLED _Pragma("unroll")

// APART divides 32, and a team divides 32 or is a multiple of it.
constexpr int THREADS = LANES * GROUPS, TEAM = LANES * APART;

inline unsigned thread() {
#ifdef __CUDA_ARCH__
    __builtin_assume(threadIdx.x < THREADS);
#endif
    return threadIdx.x;
}
inline int lane() { return thread() / APART % LANES; }
inline int group() { return thread() / TEAM * APART + thread() % APART; }

using Index = INDEX;
using Unsigned = unsigned INDEX;

// Where the slices of some arrays lie. The first axis is the one that neighbouring slices differ in.
template <int ARRAYS> struct Layout {
    Size sizes[AXES];
    struct { Size step, strides[AXES]; } of[ARRAYS];  // `step` leads along a slice

    Index step(int array) const { return of[array].step; }
    Size start(int array, Unsigned slice) const {
        Size place = 0;
        UNROLLED for (int axis = 0; axis < AXES - 1; axis++) {
            place += Size(Index(slice % (Unsigned)sizes[axis])) * Index(of[array].strides[axis]);
            slice /= (Unsigned)sizes[axis];
        }
        return place + Size(Index(slice)) * Index(of[array].strides[AXES - 1]);
    }
};

// The GPU rounds two at a time in a quicker unit than one alone.
template <typename T> inline void round_pair(T (&to)[2], float low, float high) {
    round_into(to[0], low), round_into(to[1], high);
}
#if __CUDA_ARCH__ >= 800
inline void round_pair(Half (&to)[2], float low, float high) {
    unsigned word;
    asm("cvt.rn.f16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    memcpy(to, &word, 4);
}
inline void round_pair(BFloat16 (&to)[2], float low, float high) {
    unsigned word;
    asm("cvt.rn.bf16x2.f32 %0, %1, %2;" : "=r"(word) : "f"(high), "f"(low));
    memcpy(to, &word, 4);
}
#endif

// One of the two elements in a word.
template <typename T> inline float half_of(unsigned word, int high, T) {
    return widened(T{(unsigned short)(word >> 16 * high)});
}
inline float half_of(unsigned word, int high, BFloat16) {
    return __uint_as_float(high ? word & 0xffff0000 : word << 16);
}

// The compiler splits some stores into words. In GLOBAL memory, this keeps them whole.
template <bool GLOBAL, int N> inline void put(Bytes<N>* to, Bytes<N> x) {
#ifdef __CUDA_ARCH__
    if constexpr (GLOBAL && N == 16)
        asm volatile("st.global.v4.b32 [%0], {%1, %2, %3, %4};" : : "l"(__cvta_generic_to_global(to)),
                     "r"(x.words[0]), "r"(x.words[1]), "r"(x.words[2]), "r"(x.words[3]));
    else if constexpr (GLOBAL && N == 8)
        asm volatile("st.global.v2.b32 [%0], {%1, %2};" : : "l"(__cvta_generic_to_global(to)),
                     "r"(x.words[0]), "r"(x.words[1]));
    else
#endif
    *to = x;
}

// N elements. They are neighbours, aligned to their size or to 16 bytes, or else are SPACED.
template <typename T, bool SPACED = false, int N = VECTOR> struct Vector {
    static constexpr int RUN = SPACED ? 1 : sizeof(T) * N < 16 ? N : 16 / sizeof(T);
    using Piece = Bytes<RUN * sizeof(T)>;
    Piece pieces[N / RUN];

    void load(const T* from, Index spacing = 1) {
        UNROLLED for (int i = 0; i < N / RUN * GIVEN<T>; i++)
            pieces[i] = *(const Piece*)(from + i * (SPACED ? Size(spacing) : RUN));
    }
    template <bool GLOBAL = false> void store(T* to, Index spacing = 1) const {
        UNROLLED for (int i = 0; i < N / RUN * GIVEN<T>; i++)
            put<GLOBAL>((Piece*)(to + i * (SPACED ? Size(spacing) : RUN)), pieces[i]);
    }
    float operator[](int i) const {
        if constexpr (!GIVEN<T>) return 0;
        else if constexpr (sizeof(T) == 4) return __uint_as_float(pieces[i / RUN].words[i % RUN]);
        else if constexpr (RUN == 1) return widened(T{pieces[i].word});
        else return half_of(pieces[i / RUN].words[i % RUN / 2], i % 2, T());
    }
    template <typename Function> void set(Function value_at) {
        UNROLLED for (int i = 0; i < N; i += 2) {
            T pair[2] = {};
            round_pair(pair, value_at(i), N > 1 ? value_at(i + 1) : 0);
            memcpy((char*)pieces + i * sizeof(T), pair, sizeof(T) * (N > 1 ? 2 : 1));
        }
    }
};

struct Add {
    static constexpr float NEUTRAL = 0;
    float operator()(float a, float b) const { return a + b; }
};
struct Max {
    static constexpr float NEUTRAL = -3.402823466e38f;
    float operator()(float a, float b) const { return fmaxf(a, b); }
};

// Combine the values of those threads of a warp that differ in the bits from `least` to below `end`.
template <int N, typename Combine>
inline void shuffle(float (&values)[N], int least, int end, Combine combine) {
    UNROLLED for (int distance = 1; distance < 32; distance *= 2)
        if (least <= distance && distance < end)
            UNROLLED for (float& value : values) value = combine(value, __shfl_xor_sync(~0u, value, distance));
}

// Give each thread of a group the combination of all their values. The whole block must call this.
template <int N, typename Combine> inline void reduce(float (&values)[N], Combine combine) {
    shuffle(values, APART, TEAM, combine);
    if constexpr (TEAM > 32) {
        constexpr int COUNT = TEAM / 32 * APART;  // of a team's values, which SPAN threads then read
        constexpr int SPAN = COUNT <= 4 * APART ? APART : COUNT > 16 ? 32 : COUNT > 8 ? 16 : 8;
        __shared__ float of_warp[N][THREADS / 32 * APART];
        __syncthreads();  // the last call's values have been read
        UNROLLED for (int i = 0; i < N; i++)
            if (thread() % 32 < APART) of_warp[i][thread() / 32 * APART + thread() % 32] = values[i];
        __syncthreads();
        UNROLLED for (int i = 0; i < N; i++) {
            const float* of_team = of_warp[i] + thread() / TEAM * COUNT;
            values[i] = thread() % SPAN < COUNT ? of_team[thread() % SPAN] : Combine::NEUTRAL;
            UNROLLED for (int at = SPAN; at < COUNT; at += SPAN)
                if (at + thread() % SPAN < COUNT) values[i] = combine(values[i], of_team[at + thread() % SPAN]);
        }
        shuffle(values, APART, SPAN, combine);
    }
}
