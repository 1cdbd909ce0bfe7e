name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - name: Install system packages
        run: sudo apt-get update && xargs -a Testing/apt-packages.txt sudo apt-get install -y --no-install-recommends
      - run: make lint
      # The real MRI may not be redistributed, so the tests that need it skip here.
      - run: make test
      - run: make demo
      - run: make oldest
