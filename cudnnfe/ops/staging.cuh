// Move a block's run of an array 16 bytes at a time, wherever it starts in an aligned array.

// Have the cache fetch some elements, where the GPU does that in one instruction.
template <typename T> inline void prefetch(const T* first, int count) {
#if __CUDA_ARCH__ >= 900
    if (unsigned size = count * sizeof(T) & -16; GIVEN<T> && size)
        asm volatile("cp.async.bulk.prefetch.L2.global [%0], %1;" : : "l"((size_t)first & -16ll), "r"(size));
#endif
}

// A run that passes through shared memory. ARRAY tells the buffers apart, and MOST bounds `count`.
template <typename T, int ARRAY, int MOST> struct Staged {
    static constexpr int RUN = 16 / sizeof(T), TURNS = (MOST / RUN + 1) / THREADS + 1;
    T* first;
    int count, shift = (size_t)first % 16 / sizeof(T);

    // The copy of the first element, which lies as far from a multiple of 16 bytes as that does.
    T* copy() const {
        __shared__ Bytes<16> memory[MOST / RUN + 2];
        return (T*)memory + shift;
    }
    // Start to copy. Once each thread has called `arrived`, the run can be read.
    void fetch() const {
        UNROLLED for (int turn = 0; turn < TURNS; turn++) {
            int at = (turn * THREADS + int(thread())) * RUN - shift;
            if (at >= count) break;
#if __CUDA_ARCH__ >= 800
            unsigned to = __cvta_generic_to_shared(copy() + at);
            asm volatile("cp.async.cg.shared.global [%0], [%1], 16;" : : "r"(to), "l"(first + at) : "memory");
#else
            *(Bytes<16>*)(copy() + at) = *(const Bytes<16>*)(first + at);
#endif
        }
    }
    void flush() const {
        int head = min(-shift & RUN - 1, count), end = head + (count - head & -RUN), own = thread();
        UNROLLED for (int turn = 0; turn < TURNS; turn++)
            if (int at = head + (turn * THREADS + own) * RUN; at < end)
                *(Bytes<16>*)(first + at) = *(const Bytes<16>*)(copy() + at);
        if (own < head) first[own] = copy()[own];
        if (end + own < count) first[end + own] = copy()[end + own];
    }
};

inline void arrived() {
#if __CUDA_ARCH__ >= 800
    asm volatile("cp.async.wait_all;" : : : "memory");
#endif
    __syncthreads();
}
