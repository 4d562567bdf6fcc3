"""Programs written with the builder API. Run them with `python -m samples`."""
