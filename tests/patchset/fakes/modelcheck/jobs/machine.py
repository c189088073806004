"""A machine with a card, if $CARD names one."""

import os
import sys
from pathlib import Path

from modelcheck.wire.bench_messages import Card, Machine
from modelcheck.wire.protocol import dumps

card = Card(os.environ["CARD"], "9.0", "580.65", "13.0", 79 << 30, 80 << 30) if "CARD" in os.environ else None
Path(sys.argv[1]).write_text(dumps(Machine(card, "a processor", 8, {"torch": "2.14.0"}, ("tiny",))))
