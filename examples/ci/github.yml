# Runs the release gate, as [tool.wavetank] in pyproject.toml says. Made by `wavetank init`.
name: wavetank
on: [push, pull_request]
permissions:
  contents: read

jobs:
  gate:
    runs-on: ubuntu-latest
    env:
      # wavetank is not on PyPI. Set this repository variable to its git+https URL, or to a wheel.
      WAVETANK_SOURCE: ${{ vars.WAVETANK_SOURCE }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: 'pip install "${WAVETANK_SOURCE:?set it to the URL or the path of wavetank}"'
      - run: pip install -e .
      - run: wavetank gate
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: wavetank-report
          path: reports/latest
