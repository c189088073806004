"""`bench serve` on the workloads that the tool generates and sends itself, to servers that start once."""
