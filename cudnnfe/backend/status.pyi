# Generated from status.pyx by `make stubs`. Do not edit.
"""Statuses for the raw C calls, which return them instead of raising."""

from .enums import cudnnStatus_t

def cudnnGetLastErrorString() -> str:
    """Return why this thread's last raw call failed, and forget it."""

def cudnnGetErrorString(status: cudnnStatus_t, /) -> str:
    """Return a status's name."""

def status_of(error: Exception, /) -> cudnnStatus_t:
    """Do what `as_status` does, for raw calls written in Python."""
