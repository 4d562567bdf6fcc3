"""Host time of cudnnfe beside that of the C++ frontend. Run `python -m benchmarks`."""
