"""Tools for testing code that uses cuDNN."""

from ..backend.library import assume_version

__all__ = ["assume_version"]
