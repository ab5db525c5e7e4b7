"""The protocol as a state and a step function, and a plain search over orders that uses them.

`state` is what a server holds. `moves` cuts each exchange into moves, each of which takes effect
at one moment. `step` applies a move, with `puts` and `reads` for the longer cases and `spec` for
a POST. `search` looks for an order of the moves in which every step fits. What an answer must
look like in any state is the matter of `form` and `caching`.
"""
