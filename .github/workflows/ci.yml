name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  check:
    runs-on: ubuntu-latest
    strategy:
      fail-fast: false
      matrix:
        include:
          - python: "3.11" # the oldest that is supported
            run: .ci/run
          - python: "3.14" # the newest for which every dependency has a wheel
            run: make test docs
    name: Python ${{ matrix.python }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - name: Install the second MILP solvers
        run: sudo apt-get update && sudo apt-get install --yes coinor-cbc glpk-utils
      - run: ${{ matrix.run }}
