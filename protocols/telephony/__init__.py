"""The wire formats of phone carriers, a file for each."""
