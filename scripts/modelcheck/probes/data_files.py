"""`python -m modelcheck.probes.data_files FILE...`: say why each does not parse."""

import sys
from pathlib import Path

from modelcheck.wire.messages import ParsedFiles
from modelcheck.wire.parsers import parse_error
from modelcheck.wire.protocol import dumps

if __name__ == "__main__":
    print(dumps(ParsedFiles({name: parse_error(Path(name)) for name in sys.argv[1:]})))
