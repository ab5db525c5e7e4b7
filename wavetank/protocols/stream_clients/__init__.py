"""A stream client alone, against a server that answers in every way that is legal."""
