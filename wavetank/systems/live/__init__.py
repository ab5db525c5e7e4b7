"""Real servers, behind a proxy that injects faults."""
