"""History files: what the clients of a real system saw, as one JSON object on each line.

`wavetank check` judges such a file, and a failure against a real server leaves one. docs/live.md
describes the format.
"""

from wavetank.search.histories.judging import judge
from wavetank.search.histories.lines import Header
from wavetank.search.histories.writing import dump

__all__ = ["Header", "dump", "judge"]
