"""The process that `bench host` runs for each build: one request, from encoded media to the upload."""
