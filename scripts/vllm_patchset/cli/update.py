"""The command that takes the tool's newer patches into a repository of one's own."""

import click

from vllm_patchset.cli.base import Settings, command
from vllm_patchset.series.project import Project
from vllm_patchset.system.errors import BadInput, CheckFailed
from vllm_patchset.system.progress import note


@command("update", "update", "update --check", "update --add fast-pixels", "update --add 0.36.0")
@click.option("--check", is_flag=True, help="Change nothing, and exit with 1 if there is an update.")
@click.option("--add", multiple=True, metavar="NAME", help="Also take this bundled patch, or this release's series.")
@click.option("--replace", multiple=True, metavar="NAME", help="Give up your edits to this bundled patch or file.")
def update_command(settings: Settings, check: bool, add: tuple[str, ...], replace: tuple[str, ...]) -> None:
    """Bring the bundled patches, proofs, budgets and workflows in this repository to the installed tool's revision.

    Your own patches, your choice and your edits stay. If anything does not merge, nothing changes. NAME may be a glob.
    """
    from vllm_patchset.update.run import carry_out, plan_update  # The merge is slow to import.

    project, tool = settings.project, Project.bundled()
    project.require_writable()
    project.pin()
    if project.root == tool.root:
        raise BadInput(f"{project.root} is the tool's own repository, which git updates.")
    with project.exclusively():
        plan = plan_update(project, tool, settings.index, add, replace)
        if not check:
            carry_out(plan)
    print("\n".join(plan.changes) or "Up to date.")
    if plan.offers:
        print("New, and not taken; `update --add NAME` takes one:", *(f"  {each}" for each in plan.offers), sep="\n")
    for text in plan.notes:
        note(text)
    if plan.changes and check:
        raise CheckFailed("There is an update. Nothing was changed; run `vllm-patchset update` to take it.")
    if plan.changes:
        note("Review and commit this; then run `vllm-patchset release`. `apply` brings a checkout up to date.")
