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
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install the second MILP solvers
        run: sudo apt-get update && sudo apt-get install --yes coinor-cbc glpk-utils
      - run: .ci/run
