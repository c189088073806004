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
      - uses: actions/download-artifact@v5
        with:
          path: ${{ runner.temp }}/wheels
      - run: ci/publish-release "$GITHUB_REF_NAME" "$RUNNER_TEMP/wheels"
        env:
          GH_TOKEN: ${{ github.token }}
