"""Reference implementations: ordinary asyncio code, the same simulated and in production."""
