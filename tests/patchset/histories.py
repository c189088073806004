"""Git histories that several tests need: an upstream's commits, and a project as the nightly finds it."""

import json

from workbench import git


def commit(folder, message, files, author="Ann <ann@example.invalid>"):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)
    git(folder, "add", "--all", "--force")
    git(folder, "commit", "--message", message, "--author", author, "--date", "2025-01-02T03:04:05+01:00")


def commit_all(bench):
    (bench.root / ".gitignore").write_text(".work/\n")
    (bench.root / "CHANGELOG.md").write_text("# Changelog\n\n## Earlier\n")
    git(bench.root, "init", "--initial-branch=main")
    git(bench.root, "add", ".")
    git(bench.root, "commit", "--message", "Start")


def nightly(bench, *args, code):
    commit_all(bench)
    printed = bench.run("nightly", *args, code=code).out
    assert printed == (bench.root / ".work/nightly/report.md").read_text()
    assert git(bench.root, "status", "--porcelain") == ""
    report = json.loads((bench.root / ".work/nightly/report.json").read_text())
    assert git(bench.root, "branch", "--list", "nightly/*") == (report["branch"] or "")
    return report, {patch["name"].removesuffix(".patch"): patch["verdict"] for patch in report["patches"]}
