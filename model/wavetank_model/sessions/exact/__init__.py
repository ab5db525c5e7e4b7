"""Golem's routes as a state and a step, for one client that lets each agent come to rest.

Nothing races then, so every status, header and item is known in advance.
"""
