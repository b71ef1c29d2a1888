"""Each carrier's wire format."""
