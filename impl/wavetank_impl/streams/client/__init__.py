"""The Durable Streams client.

`reader` and `writer` move data, and `handle` manages a stream. All three reach the server through
`link`, which has the timeouts and retries.
"""
