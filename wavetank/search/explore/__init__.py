"""`wavetank explore`: trying every interleaving and fault placement within a bound.

The *plain run* has no fault and no delay. A *deviation* is one fault or one delay added to it, and
the bound says how many of each a run may have.
"""
