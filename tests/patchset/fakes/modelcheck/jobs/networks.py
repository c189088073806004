"""The tiny family has its scenario. The census' other one has none."""

import sys
from pathlib import Path

from modelcheck.wire.messages import Network, Networks
from modelcheck.wire.protocol import dumps

families = {"with": Network(("vllm.models.first",), ("only",)), "tiny": Network(("vllm.models.second",), ())}
Path(sys.argv[1]).write_text(dumps(Networks(families)))
