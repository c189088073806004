"""What runs inside a pin's environment, with one build of vLLM on the path.

Proofs and families import the modules at this level, `defaults` and `adapters`. `wire`, `jobs`, `plugins` and `probes`
serve the tool, and may change with any release.
"""
