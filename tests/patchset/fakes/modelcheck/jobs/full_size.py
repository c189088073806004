"""One family has a full size."""

import sys
from pathlib import Path

from modelcheck.wire.bench_messages import FullSize
from modelcheck.wire.protocol import dumps

if sys.argv[1] != "tiny":
    sys.exit(f"{sys.argv[1]} has no full size")
Path(sys.argv[2]).mkdir()
Path(f"{sys.argv[2]}.json").write_text(dumps(FullSize("maker/tiny", 1234, "--shrunk" in sys.argv)))
