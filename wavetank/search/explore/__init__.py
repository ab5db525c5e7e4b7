"""Every interleaving and fault placement within a bound."""
