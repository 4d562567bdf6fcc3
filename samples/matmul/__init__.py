"""Matrix products fused with an epilogue, or with each other."""
