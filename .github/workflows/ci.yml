name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  lint-and-test:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
          cache: pip
      # PyPI's PyTorch brings gigabytes of CUDA libraries, which no test uses. .ci/run keeps a build that is installed.
      - name: Install PyTorch for the CPU
        run: |
          python -m venv .venv
          .venv/bin/python -m pip install --quiet "$(grep -o 'torch==[0-9.]*' .ci/run)" --index-url https://download.pytorch.org/whl/cpu
      - run: .ci/run
