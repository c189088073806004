"""`python -m modelcheck.jobs.examine JOB.json OUT.json`"""

import os
import sys
import traceback
from pathlib import Path

from modelcheck.adapters import adapter
from modelcheck.defaults import shrink
from modelcheck.device import hold_open
from modelcheck.jobs.examine.examination import examine
from modelcheck.jobs.examine.prompts import Prompts
from modelcheck.jobs.examine.start import start
from modelcheck.media import read_picture
from modelcheck.wire.messages import ExamineJob
from modelcheck.wire.protocol import dumps, loads


def main(job: ExamineJob, out: Path) -> None:
    pictures = [read_picture(file) for file in job.images]
    adapter()
    hold_open()
    dummy = {"load_format": "dummy", "hf_overrides": shrink.shrink} if job.dummy_weights else {}
    llm = start(job.model, {**dummy, **job.options})
    prompts = Prompts(llm.llm_engine.model_config, pictures)
    found = examine(llm, prompts, prompts.kinds, [shrink.CHANGES] if job.dummy_weights else [])
    out.write_text(dumps(found))


if __name__ == "__main__":
    # Tearing down all that vLLM has imported would take seconds, and bury the cause of a failure under its own.
    try:
        main(loads(ExamineJob, Path(sys.argv[1]).read_text()), Path(sys.argv[2]))
    except Exception:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)
