"""The same workloads and checks, against real servers."""
