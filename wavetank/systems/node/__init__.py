"""TypeScript and JavaScript in the simulator, in a Node child that runs in lock-step with it.

A *program* is the user's file, bundled with its imports (`program.py`). A *life* is one execution
of it, from its start to a crash or the end of the run (`life.py`). In *lock-step*, the child takes
one command, runs until only waiting is left, and answers with all that the program asked for. No
simulated time passes meanwhile. The child's own sources are in `js/child/`.
"""
