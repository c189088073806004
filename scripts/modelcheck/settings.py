"""What the tool has told this process."""

import os

from modelcheck.messages import SETTINGS_VARIABLE, Settings
from modelcheck.protocol import loads

SETTINGS = loads(Settings, os.environ[SETTINGS_VARIABLE]) if SETTINGS_VARIABLE in os.environ else Settings()
