# Lists the pins, for the workflows that run a job for each.
name: Pins

on:
  workflow_call:
    outputs:
      versions:
        description: The pinned versions of vLLM, as a JSON array.
        value: ${{ jobs.list.outputs.versions }}

permissions:
  contents: read

jobs:
  list:
    runs-on: ubuntu-24.04
    timeout-minutes: 5
    outputs:
      versions: ${{ steps.list.outputs.versions }}
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - id: list
        run: |
          versions=$(ci/list-pins)
          echo "versions=$versions" >> "$GITHUB_OUTPUT"
