"""Normalization, whole and in the pieces that fuse with convolutions."""
