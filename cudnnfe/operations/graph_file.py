"""Graph files, which need the table of attributes that scripting has."""

from ..scripting.graph_file import GraphFile, read

__all__ = ["GraphFile", "read"]
