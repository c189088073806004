"""Carrying a series to another upstream, and checking that each change lands where it was."""
