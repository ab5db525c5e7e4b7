"""Workloads: what clients do to each protocol, and the planted bugs that they must catch.

`workload.py` has the base class. Each folder is one protocol, and `stock.py` lists them.
"""
