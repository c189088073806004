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
  parts:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      names: ${{ steps.list.outputs.names }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: list
        run: |
          names=$(ci/list-parts)
          echo "names=$names" >> "$GITHUB_OUTPUT"

  part:
    needs: parts
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        part: ${{ fromJSON(needs.parts.outputs.names) }}
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0  # lint compares the series with the last release.
          persist-credentials: false
      - uses: ./.github/actions/prepare
        with:
          # `real` has two pins' environments and builds of its own. A part that is a version releases that one pin.
          gigabytes: ${{ matrix.part == 'real' && 45 || contains(matrix.part, '.') && 25 || 10 }}
          cache: ${{ matrix.part }}
          pins: ${{ contains(matrix.part, '.') && matrix.part || '*' }}
      # The full-disk tests mount a small one, in a user namespace.
      - if: matrix.part == 'tool'
        run: sudo sysctl -w kernel.apparmor_restrict_unprivileged_userns=0
      - run: ci/run-part "$PART"
        env:
          PART: ${{ matrix.part }}

  # One name for a branch's required check, whichever pins there are.
  tests:
    needs: part
    if: always()
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    steps:
      - run: test "$RESULT" = success
        env:
          RESULT: ${{ needs.part.result }}
