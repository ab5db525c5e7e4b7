"""Results as tables, figures and pages.

- `stored.py` reads a result folder, and `result.py` adds its tables as pandas DataFrames.
- `page/` makes the parts of the page from a result, as HTML. `campaign.py`, `protocols.py`,
  `states.py` and `diagram/` draw its figures. A notebook calls them all through `wavetank.plots`.
- `build.py` joins the notebooks, has `kernel.py` run them, and saves their outputs as report.html.
- `replaying.py` and `run.py` let a user in Jupyter run a failure or a seed again, and look into it.
"""
