"""Timings, stock beside patched. They inform; they never decide whether a wheel is released."""
