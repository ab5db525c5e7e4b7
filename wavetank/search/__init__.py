"""From a scenario and seeds to verdicts, and from a failure to a short story.

A *scenario* names a workload, its settings and the rates of its faults (`scenario.py`). One run of
it, from one seed, is a *trial* (`trial.py`). A *campaign* runs many seeds of each scenario
(`campaign.py`), and adds them up to a verdict (`scenario_result.py`, `outcome.py`). A trial that
breaks an invariant is shrunk (`shrink.py`), told (`story/`), and saved as a failure file
(`failure.py`), which `replay.py` runs again.
"""
