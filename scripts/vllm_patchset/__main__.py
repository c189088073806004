from vllm_patchset.cli import main

main()
