# The gate in two jobs side by side. It assumes that your `test` extra installs wavetank, by its URL.
name: wavetank
on: [push, pull_request]
permissions:
  contents: read

jobs:
  shard:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install '.[test]'
      - run: wavetank gate --shard ${{ matrix.shard }}/2 --out shards/${{ matrix.shard }}
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: shard-${{ matrix.shard }}
          path: shards/${{ matrix.shard }}

  # Make this job the required one: only the merge can judge the marks.
  gate:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - run: pip install '.[test]'
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      - run: wavetank merge shards/*
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() }}
        with:
          name: wavetank-report
          path: reports/latest
