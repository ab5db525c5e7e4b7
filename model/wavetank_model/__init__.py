"""The specification: from what clients saw, or what happened inside, to a verdict."""
