"""A Restate server and SDK endpoint. "Rule N" in comments refers to docs/restate.md."""
