// Add up the shares of a norm's parameter gradients, each of which lies as [samples, tiles, columns].
//   OUT  the gradients' type

#include "ops/rows.cuh"

constexpr int THREADS = 1024, BATCH = 12;

// A block takes `width` columns, which is a power of two.
extern "C" __global__ void __launch_bounds__(THREADS) sums(
    const float* of_weight, const float* of_bias, OUT* d_weight, OUT* d_bias, Size tiles, Size columns,
    Size width, Size blocks
) {
    __shared__ float of_thread[THREADS];
    unsigned near = width, lanes = THREADS / near, lane = threadIdx.x / near, which = blockIdx.x % 2;
    Size sample = blockIdx.x / 2 / unsigned(blocks);
    Size column = blockIdx.x / 2 % unsigned(blocks) * width + threadIdx.x % near;
    OUT* out = which ? d_bias : d_weight;
    if (!out) return;
    float total = 0;
    const float* shares = (which ? of_bias : of_weight) + sample * tiles * columns + column;
    for (int first = lane; first < tiles && column < columns; first += BATCH * lanes) {
        float loaded[BATCH];
#pragma unroll
        for (int i = 0; i < BATCH; i++)
            loaded[i] = first + i * lanes < tiles ? shares[(first + i * lanes) * columns] : 0;
#pragma unroll
        for (float each : loaded) total += each;
    }
    of_thread[threadIdx.x] = total;
    __syncthreads();
    if (lane || column >= columns) return;
#pragma unroll 8
    for (int other = 1; other < lanes; other++) total += of_thread[other * near + threadIdx.x];
    round_into(out[sample * columns + column], total);
}
