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
        # Ubuntu's chromium is a snap, and the runner has Chrome already.
        run: sudo apt-get update && grep -vx chromium Testing/apt-packages.txt | xargs sudo apt-get install -y --no-install-recommends
      - run: make lint
      # The real MRI may not be redistributed, so the tests that need it skip here.
      - run: make test
      - run: make demo
      - run: make oldest
