"""Golem's sessions as a specification, on top of the one for streams.

A session is one invocation of an agent's method. Its inputs and outputs are streams, called
*slots*. `check` judges a history of requests to sessions, and `slots` restates them as requests to
plain streams, so that the model of streams can judge their data.
"""
