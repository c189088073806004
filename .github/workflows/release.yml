name: Release

on:
  push:
    tags: ["v[0-9]*"]

permissions:
  contents: read

jobs:
  wheels:
    uses: ./.github/workflows/wheels.yml
    with:
      keep: true

  publish:
    needs: wheels
    runs-on: ubuntu-24.04
    timeout-minutes: 20
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/prepare
        with:
          gigabytes: 10  # Only sources and wheels.
      - uses: actions/download-artifact@v7
        with:
          path: ${{ runner.temp }}/wheels
      - run: ci/rebuild-wheels "$RUNNER_TEMP/wheels"
      - run: ci/publish-release "$GITHUB_REF_NAME" "$RUNNER_TEMP/wheels"
        env:
          GH_TOKEN: ${{ github.token }}
          GH_REPO: ${{ github.repository }}
