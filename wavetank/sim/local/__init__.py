"""Faults for the storage that ordinary Python uses: files in the run's directory, and SQLite.

Every call goes to the real file system, so results and errors are the real ones, and SQLite and
native libraries find their files there. What the simulator adds is around each call: a crash before
or after it, an error in its place, and a record of what has not been synced. A power loss then
rewrites the real directory to what that record says has survived.

That record is the *shadow* (`shadow.py`). A *stand-in* is the function that replaces a real one
(`stand_ins.py`), and a *life* is a process from one start to its next crash.
"""
