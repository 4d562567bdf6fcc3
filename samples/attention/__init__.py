"""Attention, which cuDNN recognizes in a graph of plain operations and runs as one kernel."""
