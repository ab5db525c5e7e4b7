"""`wavetank init`: setting up the gate in a project.

1. `finding.py` reads the project's files for code that wavetank can test, and runs none of it.
   `in_python.py` and `in_typescript.py` know what that code looks like.
2. `choosing.py` makes the gate's settings from what was found or named, and tries them in a worker.
3. `settings.py` adds them to pyproject.toml, and `job.py` writes a CI job that runs the gate.

Nothing is written until all of it has been worked out, and no byte that was there is changed.
"""
