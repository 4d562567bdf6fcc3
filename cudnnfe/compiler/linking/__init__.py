"""What a run queues on the GPU, and how that is joined into one replay."""
