"""Stand-ins for the modules of `modelcheck` that need torch, so that the tool's side is tested in seconds.

`tiny_models.equip` lays them over the real package. The rest is real: the messages, the choice of adapter
and families, and the forks. tests/release runs the real ones of these too.
"""
