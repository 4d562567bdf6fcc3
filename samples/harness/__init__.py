"""What the samples share that is not the lesson: arguments, buffers, checking and reporting."""

from .catalog import sample
from .run import Run, Target
from .tensors import channels_last, row_major, tensor

__all__ = ["Run", "Target", "channels_last", "row_major", "sample", "tensor"]
