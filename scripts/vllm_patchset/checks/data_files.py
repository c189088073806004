"""The data files that the series changes still parse."""

import subprocess
from pathlib import Path, PurePosixPath

from modelcheck.wire.messages import ParsedFiles
from modelcheck.wire.parsers import PARSERS, parse_error
from vllm_patchset.checks.footprint import Footprint
from vllm_patchset.runner.core import PATCHED, STOCK, Runner
from vllm_patchset.system.errors import MachineError


def _errors(runner: Runner, build: str, paths: list[str]) -> dict[str, str]:
    files = {str(file): path for path in paths if (file := runner.folders[build] / path).is_file()}
    if not files:
        return {}
    command = [str(runner.python), "-m", "modelcheck.probes.data_files", *files]
    done = subprocess.run(command, cwd=runner.working_folder(build), env=runner.variables(build), capture_output=True)
    if done.returncode:
        raise MachineError(f"The data files could not be parsed: {done.stderr.decode(errors='replace').strip()}")
    found = runner.read(ParsedFiles, done.stdout).errors
    # Where the pin's environment lacks a parser, the tool's own may have it.
    errors = {files[file]: parse_error(Path(file)) if error is None else error for file, error in found.items()}
    return {path: error for path, error in errors.items() if error}


def broken_data_files(runner: Runner, touched: Footprint) -> dict[str, str]:
    """The cause by path. A file that does not parse on stock is not of the format that its name suggests."""
    broken = _errors(runner, PATCHED, [path for path in touched.other_files if PurePosixPath(path).suffix in PARSERS])
    on_stock = _errors(runner, STOCK, [*broken])
    return {path: error for path, error in broken.items() if path not in on_stock}
