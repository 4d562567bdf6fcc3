"""Describing tensors. These samples need no GPU."""
