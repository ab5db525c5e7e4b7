"""Making a crash take away what the code under test keeps in its modules.

All simulated processes share one Python, so a cache at the top of a module would outlive the crash
of its host, and hide that the data never reached the disk. To import the code again for each life
would be slow, and is impossible for code that lives in a test's own module. So:

1. `reach` follows the names in a host's code to the state that it can change.
2. `saved` copies that state before a run, and puts it back for each life and after the run.
3. What a test or another host can reach too is left alone: it is not one process's memory.
4. A module whose import uses storage (`imports`) cannot be copied, and runs again (`reloading`).
"""
