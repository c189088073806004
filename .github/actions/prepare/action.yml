name: Prepare the runner
description: Python, room for the pins' environments, and what earlier runs have cached.
inputs:
  gigabytes:
    description: The free disk that the job needs. A pin takes 15, and a private repository's runner starts with 13 to 20.
    required: true
  cache:
    description: The name under which the job keeps its downloads and stock vLLM's results. Without one it starts cold.
    default: ""
  pins:
    description: The pins that the job uses, as a version or a glob.
    default: "*"
runs:
  using: composite
  steps:
    # Toolchains that no job uses, the largest first. A runner of your own keeps its files.
    - if: runner.environment == 'github-hosted'
      run: >-
        sudo bash "$GITHUB_ACTION_PATH/free-disk" "$GIGABYTES"
        /usr/local/lib/android /usr/local/.ghcup /usr/share/dotnet /usr/share/swift /opt/hostedtoolcache/CodeQL
        /usr/lib/jvm /usr/local/share/powershell /usr/local/julia* /usr/share/miniconda /usr/share/az_* /opt/az
        /usr/lib/google-cloud-sdk /opt/microsoft /opt/google /usr/local/share/chromium
        /opt/hostedtoolcache/PyPy /opt/hostedtoolcache/Ruby /opt/hostedtoolcache/node
      shell: bash
      env:
        GIGABYTES: ${{ inputs.gigabytes }}
    - uses: actions/setup-python@v6
      with:
        python-version: "3.11"

    # A pin's environment is left out: it alone would fill the 10 GB that a repository may cache.
    - if: inputs.cache != '' && runner.environment == 'github-hosted'
      uses: actions/cache@v5
      with:
        # The results hold only for this very installation of stock vLLM.
        path: |
          ~/.cache/pip
          ~/.cache/vllm-patchset/downloads
          ~/.cache/vllm-patchset/sources
          ~/.cache/vllm-patchset/stock
        key: upstream-${{ inputs.cache }}-${{ hashFiles(format('patches/{0}/pin.toml', inputs.pins)) }}
    # An entry cannot be changed, so each run saves its own and starts from the latest.
    - if: inputs.cache != '' && runner.environment == 'github-hosted'
      uses: actions/cache@v5
      with:
        path: ~/.cache/vllm-patchset/results
        key: results-${{ inputs.cache }}-${{ hashFiles(format('patches/{0}/pin.toml', inputs.pins)) }}-${{ github.run_id }}
        restore-keys: results-${{ inputs.cache }}-${{ hashFiles(format('patches/{0}/pin.toml', inputs.pins)) }}-
    # A result is reused only under the same variables, and systemd gives these new values on each runner.
    - if: inputs.cache != '' && runner.environment == 'github-hosted'
      run: printf '%s=\n' INVOCATION_ID JOURNAL_STREAM SYSTEMD_EXEC_PID >> "$GITHUB_ENV"
      shell: bash
