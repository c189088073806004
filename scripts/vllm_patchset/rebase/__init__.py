"""Carrying a series to another upstream: its progress, its conflicts, and what a person does about them."""
