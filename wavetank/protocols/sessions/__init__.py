"""Golem's sessions: their workloads, their simulated hosts and their mutants."""
