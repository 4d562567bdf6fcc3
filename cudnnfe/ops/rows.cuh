// The element types of the operations' kernels.

using Size = long long;

struct Half { unsigned short bits; };
struct BFloat16 { unsigned short bits; };
struct Absent { char nothing; };  // the type of an array that is not given

template <typename T> constexpr bool GIVEN = true;
template <> constexpr bool GIVEN<Absent> = false;

inline float widened(float x) { return x; }
inline float widened(Absent) { return 0; }
inline float widened(BFloat16 x) { return __uint_as_float(unsigned(x.bits) << 16); }
inline float widened(Half x) {
    float wide;
    asm("cvt.f32.f16 %0, %1;" : "=f"(wide) : "h"(x.bits));
    return wide;
}

inline void round_into(float& to, float x) { to = x; }
inline void round_into(Absent&, float) {}
inline void round_into(Half& to, float x) { asm("cvt.rn.f16.f32 %0, %1;" : "=h"(to.bits) : "f"(x)); }
inline void round_into(BFloat16& to, float x) {
#if __CUDA_ARCH__ >= 800
    asm("cvt.rn.bf16.f32 %0, %1;" : "=h"(to.bits) : "f"(x));
#else
    unsigned bits = __float_as_uint(x);
    to.bits = x != x ? 0x7fff : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
#endif
}

// What one instruction moves.
template <int N> struct alignas(N) Bytes { unsigned words[N / 4]; };
template <> struct Bytes<2> { unsigned short word; };
template <> struct Bytes<1> { unsigned char word; };
