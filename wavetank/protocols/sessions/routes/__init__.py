"""One client walks Golem's table of routes, and each answer is held against an exact model."""
