"""Durable Streams as a specification.

`lives` splits a path's history at each recreation. For each life, `content` recovers the order of
the appends from unique values and offsets, and `order` finds every other answer a place in that
order at which `spec` permits it. Nothing is searched, so the cost grows about linearly. Where the
history does not settle a question, the model gives the server the benefit of the doubt, and
`tally` records which of the `gaps` that was.
"""
