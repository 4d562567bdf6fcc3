// cuDNN turns a bfloat16 near the lowest into -inf. So a number that swallows any score anyway
// becomes a power of two from 2**40 to 2**126, for which its arithmetic is exact. See `share_out`.
inline unsigned short tamed(unsigned short x) {
    unsigned exponent = x >> 7 & 255;
    return exponent < 127 + 24 || exponent == 255 ? x : x & 0x8000 | min(exponent + 16, 127u + 126) << 7;
}
