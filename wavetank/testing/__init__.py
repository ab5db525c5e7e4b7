"""The Python and pytest interface."""
