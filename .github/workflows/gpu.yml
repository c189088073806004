# Optional. It runs only where the repository's variable GPU_RUNNER holds the label of a runner with an NVIDIA GPU.
# Pull requests do not start it: a stranger's code must not reach such a runner.
name: GPU

on:
  schedule:
    - cron: "47 4 * * 1"
  workflow_dispatch:

permissions:
  contents: read

concurrency: gpu

jobs:
  pins:
    if: vars.GPU_RUNNER != ''
    uses: ./.github/workflows/pins.yml

  gpu:
    needs: pins
    runs-on: ${{ vars.GPU_RUNNER }}
    timeout-minutes: 90
    strategy:
      fail-fast: false
      max-parallel: 1  # Two jobs on one GPU would time each other.
      matrix:
        pin: ${{ fromJSON(needs.pins.outputs.versions) }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: ci/gpu "$PIN" "$RUNNER_TEMP/gpu"
        env:
          PIN: ${{ matrix.pin }}
      - if: ${{ !cancelled() }}
        uses: actions/upload-artifact@v6
        with:
          name: gpu-${{ matrix.pin }}
          path: ${{ runner.temp }}/gpu
          retention-days: 30
