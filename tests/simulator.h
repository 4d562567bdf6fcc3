// Runs a CUDA kernel on the host, with a fiber for each thread. A warp runs alone until it reaches
// __syncthreads, and the order of the warps alternates, so a missing barrier gives a wrong result.

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#include <initializer_list>
#include <utility>

#define __global__
#define __shared__ static
#define __launch_bounds__(...)
#define __expf expf

struct { unsigned x; } static threadIdx, blockIdx, blockDim, gridDim;

inline float __uint_as_float(unsigned x) { return __builtin_bit_cast(float, x); }
inline unsigned __float_as_uint(float x) { return __builtin_bit_cast(unsigned, x); }
inline float __fdividef(float a, float b) { return a / b; }
inline float __double2float_rz(double x) {
    float nearest = x;
    return fabs(nearest) > fabs(x) ? nextafterf(nearest, 0) : nearest;
}
template <typename T> inline T min(T a, T b) { return b < a ? b : a; }
template <typename T> inline T max(T a, T b) { return a < b ? b : a; }
inline void atomicAnd(unsigned* word, unsigned x) { *word &= x; }
inline void atomicXor(unsigned* word, unsigned x) { *word ^= x; }
inline void atomicOr(unsigned* word, unsigned x) { *word |= x; }
inline float rsqrtf(float x) { return 1 / sqrtf(x); }

namespace simulator {
enum State { READY, AT_SHUFFLE, AT_BARRIER, DONE };
constexpr int STACK = 32768;
struct Fiber { void* place[5]; State state; alignas(8) char offered[8], got[8]; int partner; };
static Fiber fibers[1024];
static void* scheduler[5];
static void (*body)(void**);
static void** parameters;
static unsigned started;

[[gnu::noinline]] static void jump(void** place) { __builtin_longjmp(place, 1); }

[[gnu::noinline]] static void wait(State state) {
    fibers[threadIdx.x].state = state;
    if (!__builtin_setjmp(fibers[threadIdx.x].place)) jump(scheduler);
}

[[gnu::noinline]] static void resume(unsigned thread) {
    threadIdx.x = thread;
    if (__builtin_setjmp(scheduler)) return;
    if (thread < started) jump(fibers[thread].place);
    ucontext_t context;
    getcontext(&context);
    context.uc_stack = {malloc(STACK), 0, STACK};
    makecontext(&context, [] { for (;;) wait(DONE), body(parameters); }, 0);
    started++;
    setcontext(&context);
}

// Return where the warp's threads stopped, or READY if they do not shuffle together.
static State run_warp(unsigned first, unsigned end) {
    for (;;) {
        unsigned counts[4] = {};
        for (unsigned thread = first; thread < end; thread++) {
            if (fibers[thread].state == READY) resume(thread);
            counts[fibers[thread].state]++;
        }
        if (!counts[AT_SHUFFLE]) return counts[AT_BARRIER] ? AT_BARRIER : DONE;
        if (counts[AT_SHUFFLE] != 32) return READY;
        for (unsigned thread = first; thread < end; thread++)
            memcpy(fibers[thread].got, fibers[fibers[thread].partner].offered, 8), fibers[thread].state = READY;
    }
}

// Return 1 for a launch that CUDA would refuse, and 2 for threads that diverge at a barrier.
static int launch(long blocks, unsigned threads) {
    if (blocks < 1 || blocks >> 31 || threads < 1 || threads > 1024) return 1;
    while (started < threads) resume(started);
    unsigned warps = (threads + 31) / 32, round = 0;
    for (gridDim.x = blocks, blockDim.x = threads, blockIdx.x = 0; blockIdx.x < blocks; blockIdx.x++) {
        for (unsigned waiting = threads; waiting; round++) {
            for (unsigned thread = 0; thread < threads; thread++) fibers[thread].state = READY;
            for (unsigned i = 0; i < warps; i++) {
                unsigned first = (round % 2 ? warps - 1 - i : i) * 32;
                if (run_warp(first, first + 32 < threads ? first + 32 : threads) == READY) return 2;
            }
            waiting = 0;
            for (unsigned thread = 0; thread < threads; thread++)
                waiting += fibers[thread].state == AT_BARRIER;
            if (waiting && waiting != threads) return 2;
        }
    }
    return 0;
}

template <typename... T, size_t... I>
static void call(void (*kernel)(T...), void** given, std::index_sequence<I...>) {
    kernel(*(T*)given[I]...);
}

// Also return 3 for parameters of other sizes than the kernel's.
template <auto kernel, typename... T>
static int run(void (*)(T...), long blocks, long threads, void** given, const long* sizes) {
    for (long size : {long(sizeof(T))..., 0l})
        if (size != *sizes++) return 3;
    body = [](void** given) { call(kernel, given, std::index_sequence_for<T...>()); };
    parameters = given;
    return launch(blocks, threads);
}
}  // namespace simulator

inline void __syncthreads() { simulator::wait(simulator::AT_BARRIER); }

template <typename T> inline T __shfl_xor_sync(unsigned, T value, int distance) {
    simulator::Fiber& self = simulator::fibers[threadIdx.x];
    memcpy(self.offered, &value, sizeof value), self.partner = threadIdx.x ^ distance;
    simulator::wait(simulator::AT_SHUFFLE);
    return *(T*)self.got;
}

#define LAUNCHABLE(kernel, launch) \
    extern "C" int launch(long blocks, long threads, void** given, const long* sizes) { \
        return simulator::run<kernel>(kernel, blocks, threads, given, sizes); \
    }

// mma.m16n8k16, with the fragments laid out as PTX's manual has them. A shuffle is the warp's barrier.
template <typename Element> inline void multiply(float (&c)[4], const unsigned (&a)[4], unsigned b0, unsigned b1) {
    static float left[16][16], right[16][8];
    const unsigned g = threadIdx.x % 32 / 4, t = threadIdx.x % 4, b[] = {b0, b1};
    for (int i = 0; i < 8; i++)
        left[g + i / 2 % 2 * 8][2 * t + i % 2 + i / 4 * 8] = Element::read(a[i / 2] >> i % 2 * 16);
    for (int i = 0; i < 4; i++) right[2 * t + i % 2 + i / 2 * 8][g] = Element::read(b[i / 2] >> i % 2 * 16);
    __shfl_xor_sync(~0u, 0, 0);
    for (int i = 0; i < 4; i++)
        for (int k = 0; k < 16; k++) c[i] += left[g + i / 2 * 8][k] * right[k][2 * t + i % 2];
    __shfl_xor_sync(~0u, 0, 0);
}

template <typename T> inline T streamed(const T* at) { return *at; }
inline void prefetch(const void*) {}
