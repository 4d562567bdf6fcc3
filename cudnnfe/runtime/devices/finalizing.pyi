# Generated from finalizing.pyx by `make stubs`. Do not edit.
"""Finalize graphs, and all that is made from them. Every route to cuDNN's engines passes here."""

from typing import final

@final
class _Remains:
    """A descriptor whose object is gone, and what it points at."""
