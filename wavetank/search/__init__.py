"""From a scenario and seeds to verdicts, and from a failure to a short story."""
