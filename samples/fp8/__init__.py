"""FP8 convolutions and conversions, with the scales that keep values in FP8's narrow range."""
