"""Golem's sessions as a specification, on top of the one for streams."""
