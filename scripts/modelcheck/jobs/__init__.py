"""The programs that the tool starts with `python -m`, and the parts that only they use."""
