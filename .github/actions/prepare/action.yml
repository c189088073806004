name: Prepare the runner
description: Python, and room for a pin's environment.
runs:
  using: composite
  steps:
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"
    - run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      shell: bash
