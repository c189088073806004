import sys
from pathlib import Path

Path(sys.argv[1]).write_bytes(b"a video")
print("H.264")
