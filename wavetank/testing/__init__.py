"""The interface for tests in Python: `check`, `simulation`, `plans`, `Machine` and the plugin.

Unlike the command line, which uses workers, all of these run in the test's own process.
"""
