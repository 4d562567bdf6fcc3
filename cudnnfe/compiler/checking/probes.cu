// What the check does to a plan's memory. All of it starts as ones, which are NaN in any real type.
// Each element is set to ones again once it has been looked at, so any other bit left is a stray.

#include "compiler/kernels/generated.cuh"

using Long = long long;

// A tensor's elements, and the places in a dense array that they repeat. The innermost axis is first.
struct View {
    Long size, cycle, rank;
    struct { Long size, stride, period, step; } axes[AXES];

    Long place(Long element, Long& repeats) const {
        Long own = repeats = 0;
        for (int axis = 0; axis < rank; element /= axes[axis++].size) {
            Long index = element % axes[axis].size;
            own += index * axes[axis].stride, repeats += index % axes[axis].period * axes[axis].step;
        }
        repeats %= cycle;
        return own;
    }
};

#define FIRST (blockIdx.x * Long(blockDim.x) + threadIdx.x)
#define CASE(NUMBER, T) case NUMBER: return body(T());
template <typename Body> inline void with_type(Long type, Body body) { switch (type) { TYPES } }

template <typename Bits> inline void toggle(void* data, Long place, const void* pattern, Long from) {
    ((Bits*)data)[place] ^= ~((const Bits*)pattern)[from];
}

// Turn ones into a pattern, and that pattern back into ones.
extern "C" __global__ void toggle_pattern(void* data, const void* pattern, View view, Long width, Long threads) {
    for (Long element = FIRST, from; element < view.size; element += threads) {
        Long place = view.place(element, from), bit = place * width;
        if (width == 64) toggle<Long>(data, place, pattern, from);
        else if (width == 32) toggle<int>(data, place, pattern, from);
        else if (width == 16) toggle<short>(data, place, pattern, from);
        else atomicXor((unsigned*)data + bit / 32, (~((const char*)pattern)[from] & (1u << width) - 1) << bit % 32);
    }
}

inline double distance(double x, double value) {
    return x == value || (x != x && value != value) ? 0 : x != x || value != value ? ENDLESS : fabs(x - value);
}

// What one thread found. It also counts the elements at which two made-up results would be wrong.
struct Findings { double compared, wrong, zeros_wrong, scaled_wrong, finite, largest, share, element, actual, value, margin; };

extern "C" __global__ void compare(void* data, const double* values, const double* margins, Findings* found,
                                   View view, Long type, double low, double high, double factor, Long threads) {
    Findings own = {0, 0, 0, 0, 0, 0, -1};
    for (Long element = FIRST, from; element < view.size; element += threads) {
        Long place = view.place(element, from);
        double actual, value = values[from], margin = margins[from];
        value = value < low ? low : value > high ? high : value;
        with_type(type, [&](auto kind) {
            using T = decltype(kind);
            typename T::Bits ones;
            memset(&ones, 0xff, sizeof ones);
            actual = load<T>((typename T::Bits*)data, place);
            put<T>((typename T::Bits*)data, place, ones);
        });
        if (!(margin < ENDLESS)) continue;
        double error = distance(actual, value), share = error > 0 ? error / margin : 0;
        own.compared++, own.wrong += share > 1, own.finite += fabs(value) < ENDLESS;
        own.zeros_wrong += distance(0, value) > margin, own.scaled_wrong += distance(factor * value, value) > margin;
        own.largest = fmax(own.largest, error);
        if (share > own.share)
            own.share = share, own.element = element, own.actual = actual, own.value = value, own.margin = margin;
    }
    found[FIRST] = own;
}

// Give each thread's first word of 8 bytes that is not all ones, or else the number of words.
extern "C" __global__ void find_strays(const Long* memory, Long* found, Long words, Long threads) {
    Long first = words;
    for (Long word = FIRST; word < words; word += threads)
        if (memory[word] != -1 && word < first) first = word;
    found[FIRST] = first;
}
