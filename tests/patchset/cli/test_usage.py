"""Options that do not go together, or do not parse, are refused before any work."""

import shlex

REFUSED = {
    "test --patch faster tests/models": "goes with neither PATH nor -k",
    "test --patch faster -k area": "goes with neither PATH nor -k",
    "test --model tiny:tiny -k area": "--model goes with none of",
    "test --model tiny:tiny --engine-args {a:1}": "not valid JSON",
    "syncs --source . --from-source": "does not go with --from-source",
    "build --jobs 2": "--jobs goes with --from-source",
    "build --from-source --platform aarch64": "does not go with --platform",
    "import": "Give what to import, or one of",
    "import a.diff --abort": "Give what to import, or one of",
    "import a.diff --force": "--force goes with --continue or --abort",
    "import --abort --exclude docs": "go with what to import",
    "import --continue --status Pending": "go with what to import",
    "import --continue --directory vllm": "go with what to import",
    "rebase": "Give one of --onto",
    "rebase --onto 1.0 --abort": "Give one of --onto",
    "nightly --onto newest": "--onto takes a version",
    "nightly --onto 1.0 --git ./fork@main": "goes with neither --main nor --git",
    'bench serve --server-args "\'open"': "No closing quotation",
}


def test_a_command_line_that_makes_no_sense_changes_nothing(patched, index, monkeypatch):
    monkeypatch.chdir(patched.root)
    before = patched.snapshot()
    index.requests.clear()
    for line, message in REFUSED.items():
        assert message in patched.run(*shlex.split(line), code=2).err, line
    assert (patched.snapshot(), index.requests) == (before, [])
