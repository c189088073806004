"""A GPU without one: values are computed on the CPU, tensors say `cuda:0`, and a table says what blocks.

A tensor's place is a tag on its storage (`residency`). Python's calls are seen by `functions`, which
answers questions about devices and performs moves; the operators beneath them are seen by `operators`, which
looks each up in `rules` and tags its results. `special` has the calls that CUDA runs in another way.
`runtime`, `legacy_types` and `unseen` stand in for `torch.cuda` and for what neither mode sees.
`uploads` and `downloads` hold the copies in flight, and `order` says which of them a wait covers.
"""
