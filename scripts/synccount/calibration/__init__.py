"""Is the simulation true? `rows` has a statement for each case in the table, and `compare` runs them on two devices."""
