"""`wavetank live`: the same workloads and checks, against real servers.

A *round* is one run against such a server, with data of its own (`rounds.py`). Several *lanes* play
rounds side by side (`lanes.py`), and `source.py` hands the results to a campaign.
"""
