"""`python -m modelcheck.jobs.checkpoint [real-size:]NAME FOLDER`: write a tiny checkpoint that can chat."""

import shutil
import sys

from modelcheck.checkpoints import chat_checkpoint
from modelcheck.wire.definitions import BadDefinition
from modelcheck.wire.messages import REAL_SIZE

if __name__ == "__main__":
    kind, _, name = sys.argv[1].rpartition(":")
    try:
        shutil.copytree(chat_checkpoint(name, real_size=f"{kind}:" == REAL_SIZE), sys.argv[2])
    except BadDefinition as error:
        sys.exit(str(error))
