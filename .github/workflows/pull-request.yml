name: Pull request

on:
  pull_request:
  push:
    branches: [main]
  workflow_dispatch:

permissions:
  contents: read

concurrency:
  group: pull-request-${{ github.ref }}
  cancel-in-progress: true

jobs:
  wheels:
    uses: ./.github/workflows/wheels.yml

  tests:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0  # lint compares the series with the last release.
          persist-credentials: false
      - uses: ./.github/actions/prepare
        with:
          gigabytes: 45  # Two pins' environments, and the tests' own builds.
          cache: tests
      # The full-disk tests mount a small one, in a user namespace.
      - run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: .ci/run
