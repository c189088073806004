# For other repositories that keep a patches/ folder.
- id: vllm-patchset-lint
  name: vllm-patchset lint
  entry: vllm-patchset lint --pin all
  language: python
  files: ^(patches/|CHANGELOG\.md$)
  pass_filenames: false
