"""Convolutions fused with what follows or precedes them."""
