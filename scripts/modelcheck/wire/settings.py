"""What the tool has told this process."""

import os

from modelcheck.wire.messages import SETTINGS_VARIABLE, Settings
from modelcheck.wire.protocol import loads

SETTINGS = loads(Settings, os.environ[SETTINGS_VARIABLE]) if SETTINGS_VARIABLE in os.environ else Settings()
