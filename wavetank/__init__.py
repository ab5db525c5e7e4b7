"""A deterministic simulation and verification harness."""
