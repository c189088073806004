# Builds and checks the wheel of every pin. The other workflows call this one.
name: Wheels

on:
  workflow_call:
    inputs:
      keep:
        description: For a release. Use no cache, and upload what ci/rebuild-wheels and ci/publish-release need.
        type: boolean
        default: false

permissions:
  contents: read

jobs:
  pins:
    uses: ./.github/workflows/pins.yml

  wheel:
    needs: pins
    runs-on: ubuntu-24.04
    timeout-minutes: 45
    strategy:
      fail-fast: false
      matrix:
        pin: ${{ fromJSON(needs.pins.outputs.versions) }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: ./.github/actions/prepare
        with:
          gigabytes: 25  # One pin, and room to spare.
          # The nightly runs upstream's newest code, which could write to the cache. A release trusts none of it.
          cache: ${{ !inputs.keep && matrix.pin || '' }}
          pins: ${{ matrix.pin }}
      - run: scripts/apply-and-build --pin "$PIN"
        env:
          PIN: ${{ matrix.pin }}
      - if: inputs.keep
        run: ci/pack-release dist "$RUNNER_TEMP/release"
      - if: inputs.keep
        uses: actions/upload-artifact@v6
        with:
          name: wheel-${{ matrix.pin }}
          path: ${{ runner.temp }}/release
          retention-days: 3
          if-no-files-found: error
