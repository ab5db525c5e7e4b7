"""The parts of `report.html`. Each is a notebook's output, so it shows in Jupyter too.

The modules here work out what is true of a result. The words around it are in `templates/`.
"""
