"""The ways from a graph to a plan."""
