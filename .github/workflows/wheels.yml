# Builds and checks the wheel of every pin. The other workflows call this one.
name: Wheels

on:
  workflow_call:
    inputs:
      keep:
        description: Upload the wheels, with their requirements files and reports, as artifacts.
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
      - run: scripts/apply-and-build --pin "$PIN"
        env:
          PIN: ${{ matrix.pin }}
      - if: inputs.keep
        uses: actions/upload-artifact@v4
        with:
          name: wheel-${{ matrix.pin }}
          path: dist
          compression-level: 0
          if-no-files-found: error
