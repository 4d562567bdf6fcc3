"""Finding out why: explanations, the version matrix, the doctor and traces."""
