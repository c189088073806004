"""What the checks of a vLLM build share: tiny checkpoints, scenarios, engines and fixtures.

It runs inside a pin's environment, with one build of vLLM on the path. Importing it takes the process offline.
"""

from modelcheck.offline import go_offline

go_offline()
