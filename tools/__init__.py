"""Scripts that maintain the source tree."""
