"""The process that `bench micro` runs for each build. Each adapter has the cases for its generation."""
