"""`update`: bringing a repository from `init` to the installed tool's patches, proofs, budgets and workflows."""
