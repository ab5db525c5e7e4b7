"""Real servers, behind a proxy that injects faults.

Clients reach the server through `proxy.py`, and `link.py` decides what happens to each request. A
real Restate server reaches its endpoint through `frames.py`, and `attempt.py` decides there.
`server.py` kills and pauses the processes that wavetank has started itself.
"""
