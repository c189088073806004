# The hooks use the tools that scripts/test installs in .venv/, so they agree with CI and fetch nothing.
repos:
  - repo: local
    hooks:
      - id: ruff-check
        name: ruff check
        entry: .venv/bin/ruff check --fix
        language: system
        types: [python]
      - id: ruff-format
        name: ruff format
        entry: .venv/bin/ruff format
        language: system
        types: [python]
      - id: mypy
        name: mypy
        entry: .venv/bin/mypy scripts/vllm_patchset scripts/upkeep
        language: system
        files: ^scripts/.*\.py$
        pass_filenames: false
      - id: layers
        name: import-linter
        entry: .venv/bin/lint-imports --no-cache --no-logo
        language: system
        files: ^scripts/.*\.py$
        pass_filenames: false
      - id: lint-series
        name: vllm-patchset lint
        entry: .venv/bin/vllm-patchset lint --pin all
        language: system
        files: ^(patches/|tests/models/|CHANGELOG\.md$)
        pass_filenames: false
