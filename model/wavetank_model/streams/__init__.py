"""Durable Streams as a specification.

`rules` are what the protocol demands, and `machine` says it as a state and a step function, with a
search over orders. `form`, `grammar` and `caching` judge what holds in any state.

A fast check goes before the search, and its cost grows about linearly. `lives` splits a path's
history at each recreation. For each life, `content` recovers the order of the appends from unique
values and offsets, and `order` finds every other answer a place in that order at which `spec`
permits it. Where that does not settle a question, `tally` records which of the `gaps` it was, and
`settling` hands the stream to the search if it is short enough.
"""
