"""Merging a patch onto changed code by its structure, and checking that the result is right."""
