"""The tool's packages that a pin's environment imports: `synccount` and `modelcheck`."""

from pathlib import Path

import synccount
from modelcheck.wire.definitions import BUNDLED

LIBRARIES = {"synccount": Path(synccount.__file__).parent, "modelcheck": BUNDLED}


def link_libraries(folder: Path) -> None:
    """Put just those two in `folder`, since the tool's own site-packages would shadow the pin's."""
    folder.mkdir(exist_ok=True)
    for name, path in LIBRARIES.items():
        (folder / name).symlink_to(path)
