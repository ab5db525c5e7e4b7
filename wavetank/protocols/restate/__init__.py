"""Testing any Restate application with no test code, by calling its handlers.

`profile.py` finds out what the application has, `plan.py` draws calls with the inputs of
`inputs.py`, `callers.py` makes them, and `endings.py` judges those that do not end.
"""
