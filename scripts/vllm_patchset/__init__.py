"""Keeps a series of patches on a pinned vLLM and turns it into a checked wheel."""
