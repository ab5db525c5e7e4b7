"""Durable Streams: its workload, its simulated server and its mutants."""
