"""Sessions, events and calls in SQL. A query is a plain function over a connection."""
