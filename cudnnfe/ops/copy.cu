// A copy between any two layouts, which are given at run time. Steps may be negative or zero.
//   FROM, TO  the types of what one thread moves;  AXES  the most that a layout has
//   TILED  1 for `transpose`, whose tile has no room for more than 8 bytes an element

#include "ops/rows.cuh"

struct Layout {
    Size count, rank;
    struct { Size size, read, write; } axes[AXES];  // the innermost first; steps are in bytes
};

template <typename T> inline void convert(T& to, T from) { to = from; }
template <typename To, typename From> inline void convert(To& to, From from) {
    round_into(to, widened(from));
}

#if !TILED
extern "C" __global__ void copy(const char* from, char* to, const Layout layout) {
    unsigned long long rest = blockIdx.x * 1ull * blockDim.x + threadIdx.x;
    if (rest >= layout.count) return;
#pragma unroll
    for (int axis = 0; axis < AXES; axis++) {
        if (axis == layout.rank) break;
        unsigned long long size = layout.axes[axis].size;
        Size place = axis + 1 == layout.rank ? rest : rest % size;
        if (axis + 1 < layout.rank) rest /= size;
        from += place * layout.axes[axis].read, to += place * layout.axes[axis].write;
    }
    convert(*(TO*)to, *(const FROM*)from);
}
#else
constexpr int SIDE = 64, ROWS = 4;  // of a tile, and those that a block moves at a time

// The same in square tiles, where the layout's first axis is the target's innermost, and its second
// is the source's.
extern "C" __global__ void __launch_bounds__(SIDE * ROWS) transpose(const char* from, char* to, const Layout layout) {
    __shared__ FROM tile[SIDE][SIDE + (sizeof(FROM) < 4 ? 4 / sizeof(FROM) : 1)];
    unsigned rest = blockIdx.x;
    int left[2], near = threadIdx.x % SIDE, far = threadIdx.x / SIDE;
#pragma unroll
    for (int axis = 0; axis < AXES; axis++) {
        if (axis == layout.rank) break;
        Size side = axis < 2 ? SIDE : 1, size = layout.axes[axis].size;
        unsigned count = (size + side - 1) / side;
        Size place = rest % count * side;
        if (axis < 2) left[axis] = min(size - place, side);
        from += place * layout.axes[axis].read, to += place * layout.axes[axis].write, rest /= count;
    }
    from += near * layout.axes[1].read + far * layout.axes[0].read;
    to += near * layout.axes[0].write + far * layout.axes[1].write;
    FROM loaded[SIDE / ROWS] = {};
#pragma unroll
    for (int i = 0; i < SIDE / ROWS; i++, from += ROWS * layout.axes[0].read)
        if (near < left[1] && far + i * ROWS < left[0]) loaded[i] = *(const FROM*)from;
#pragma unroll
    for (int i = 0; i < SIDE / ROWS; i++) tile[far + i * ROWS][near] = loaded[i];
    __syncthreads();
#pragma unroll
    for (int i = 0; i < SIDE / ROWS; i++, to += ROWS * layout.axes[1].write)
        if (near < left[0] && far + i * ROWS < left[1]) convert(*(TO*)to, tile[near][far + i * ROWS]);
}
#endif
