"""`wavetank gate`: the one command that says in CI whether the code may be released.

Besides the scenarios, it replays *pins*, which are failures that were repaired, and runs
*canaries*, which are known bugs that it must catch. The work can be split into *shards*.
"""
