"""Is the simulation true? `rows` and `database` have the cases, `trials` runs them, and `compare` judges."""
