"""Recording what a run executes of the series.

coverage.py sees neither the arms of a conditional expression nor the class on which a method ran. The code itself is
left as it is.
"""

import sys

if sys.version_info >= (3, 12):
    from modelcheck.probes.tracer.monitoring import start, stop
else:
    from modelcheck.probes.tracer.settrace import start, stop

__all__ = ["start", "stop"]
