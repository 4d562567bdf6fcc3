"""Pooling, which cuDNN calls resampling: forward, backward and fused."""
