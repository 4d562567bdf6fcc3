"""Loading cuDNN, and what every descriptor shares: statuses, gates, handles and arrays."""
