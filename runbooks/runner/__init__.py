"""The only writer: one loop, on one thread."""
