"""Signal processing on NumPy arrays. Nothing here waits or knows a wire format."""
