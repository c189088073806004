"""Importing modules on the builds, cut off from the network."""

import json
from collections.abc import Mapping

from modelcheck.wire.messages import Imported, ImportJob
from modelcheck.wire.protocol import dumps
from vllm_patchset.runner.core import STOCK, Runner
from vllm_patchset.system.errors import CheckFailed


def import_on_builds(runner: Runner, jobs: Mapping[str, ImportJob]) -> dict[str, Imported]:
    """Stock's job, and the patched build's if there is one. Files in the results are named as in the source tree."""
    kept = runner.stock_results.get("imports", dumps(jobs[STOCK]))
    runner = runner.as_on_first_start()
    texts, commands = {STOCK: kept}, {}
    for build in (build for build in jobs if build != STOCK or not kept):
        job, out = runner.scratch / build / "imports-job.json", runner.scratch / build / "imports.json"
        job.write_text(dumps(jobs[build]))
        probe = ["-m", "modelcheck.probes.imports", str(job), str(out)]
        commands[build] = ["-m", "modelcheck.probes.isolation", *runner.tracer(build, in_imports=True), *probe]
    runs = runner.run("Importing the changed modules and their importers", "imports", commands) if commands else {}
    for build, run in runs.items():
        if run.exit_code:
            raise CheckFailed(f"Importing {build} vLLM ended its process.\n{run.tail()}")
        text = (runner.scratch / build / "imports.json").read_text()
        texts[build] = text.replace(json.dumps(f"{runner.folders[build]}/")[1:-1], "")
    runner.stock_results.put(texts[STOCK], "imports", dumps(jobs[STOCK]))
    return {build: runner.read(Imported, text) for build, text in texts.items()}
