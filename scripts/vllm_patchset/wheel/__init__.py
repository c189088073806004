"""The patched wheel: the official one with the patched files swapped in, or a build from source."""
