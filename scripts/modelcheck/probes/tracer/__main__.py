"""`python -m modelcheck.probes.tracer JOB.json [--in-imports] -m MODULE ...`: run a module under the tracer."""

import runpy
import sys
from pathlib import Path

from modelcheck.probes.tracer import start
from modelcheck.probes.tracer.recorder import Recorder
from modelcheck.wire.messages import TracerJob
from modelcheck.wire.protocol import loads


def main() -> None:
    end = sys.argv.index("-m")
    job, (module, *arguments) = loads(TracerJob, Path(sys.argv[1]).read_text()), sys.argv[end + 1 :]
    start(Recorder(job.spans, job.out), in_imports="--in-imports" in sys.argv[:end])
    sys.argv = [module, *arguments]
    runpy.run_module(module, run_name="__main__", alter_sys=True)


if __name__ == "__main__":
    main()
