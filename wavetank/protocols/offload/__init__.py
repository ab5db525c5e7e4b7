"""The offload protocol: its workload, its simulated deployment and its mutants."""
