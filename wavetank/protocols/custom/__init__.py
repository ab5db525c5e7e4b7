"""A workload that the user writes as one async function, whose assertions are its invariants."""
