"""The simulator: asyncio processes, a network and storage on one SimPy clock.

Simulated time is an integer count of microseconds, so that shifting a plan in time never reorders
events through rounding. Plans and faults speak in milliseconds.
"""
