name: ci

on:
  push:
    branches: [main]
  pull_request:

env:
  CI: "true"

jobs:
  check:
    runs-on: ubuntu-latest
    # Debian 12, with the Node.js that the checkout action needs. uv fetches the other Pythons.
    container: node:22-bookworm
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0 # The install check clones this checkout.
      - run: make system-deps
      # e2e has its own job. The other two need actionlint and Gitea, which Debian lacks.
      - run: make check WITHOUT="e2e workflow release-check"

  e2e:
    runs-on: ubuntu-latest
    container: node:22-bookworm
    timeout-minutes: 20
    steps:
      - uses: actions/checkout@v4
      - run: make system-deps
      - run: make e2e
