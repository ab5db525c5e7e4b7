"""Workloads: what clients do to each protocol."""
