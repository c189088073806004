name: Nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: read

concurrency: nightly

jobs:
  wheels:
    uses: ./.github/workflows/wheels.yml

  # This job runs upstream's newest code, so it holds no token that can write.
  rebase:
    runs-on: ubuntu-24.04
    timeout-minutes: 120
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
          persist-credentials: false
      - uses: ./.github/actions/prepare
        with:
          gigabytes: 40  # The tracking pin and the new release.
      - run: ci/nightly --report "$RUNNER_TEMP/nightly"
      - if: ${{ !cancelled() }}
        run: ci/pack-nightly "$RUNNER_TEMP/nightly"
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: nightly
          path: ${{ runner.temp }}/nightly
          retention-days: 7

  publish:
    needs: rebase
    if: ${{ !cancelled() }}
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    permissions:
      contents: write
      issues: write
      pull-requests: write
    steps:
      - uses: actions/checkout@v5
        with:
          fetch-depth: 0
      - uses: actions/download-artifact@v7
        continue-on-error: true  # Without a report, the issue says so.
        with:
          name: nightly
          path: ${{ runner.temp }}/nightly
      - run: ci/publish-nightly "$RUNNER_TEMP/nightly"
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}  # In a fork too, never its parent.

  early-warning:
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    continue-on-error: true
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/prepare
        with:
          gigabytes: 10  # Only sources.
      - run: ci/nightly --main >> "$GITHUB_STEP_SUMMARY"
