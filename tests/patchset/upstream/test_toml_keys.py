"""A key that the tool would not read is an error that names the right place."""

import tarfile
from dataclasses import fields, replace
from pathlib import Path

import pytest

from vllm_patchset.series.budgets import load_budgets
from vllm_patchset.series.project import Project
from vllm_patchset.upstream.pin import Checks, load_pin, render_pin
from workbench import FASTER_DIFF, git

SITE = '[[site]]\nfile = "vllm/model.py"\nfunction = "area"\nreason = "It must."\n'


@pytest.mark.parametrize(
    ("file", "text", "message"),
    [
        ("1.0/pin.toml", "upstream_tests = []", "`upstream_tests` stands in [environment], but belongs in [checks]."),
        ("1.0/pin.toml", "revision = 2", "`revision` stands in [environment], but belongs above the first table."),
        ("1.0/pin.toml", "[check]\nengine = false", "Did you mean `checks`, which is a table of its own, [checks]?"),
        ("1.0/pin.toml", "bound = []", "'bound' in [environment]. Did you mean `bounds`"),
        ("1.0/pin.toml", "upstream-test = []", "Did you mean `upstream_tests`, which belongs in [checks]?"),
        ("1.0/pin.toml", "[wheels.checks]", "`checks` stands in [[wheels]], but is a table of its own"),
        ("1.0/pin.toml", "[checks]\ncolour = 1", "'colour' in [checks]. The keys there are engine, families"),
        ("1.0/pin.toml", 'default = "1.0"', "belongs above the first table of pins.toml"),
        ("pins.toml", 'defualt = "1.0"', "Did you mean `default`"),
        ("pins.toml", "[checks]", "is a table of its own, [checks] of pin.toml"),
        ("1.0/budgets.toml", SITE + "max = {}\nscenarios = []", "stands in [[site]], but belongs above the first"),
        ("1.0/budgets.toml", SITE + "[site.max]\nscenarios = []", "stands in [site.max], but belongs above the first"),
        ("1.0/budgets.toml", "[[sites]]", "Did you mean `site`"),
    ],
)
def test_a_stray_key_is_named_with_its_place(bench, file, text, message):
    with (path := bench.root / "patches" / file).open("a") as stream:
        stream.write(text)
    result = bench.run("lint", "--pin=1.0", code=1 if "budgets" in file else 2)
    assert any(str(path) in line and message in line for line in (result.out + result.err).splitlines())


def test_a_later_format_is_not_blamed_for_its_keys(bench):
    (bench.folder / "pin.toml").write_text("format = 2\n[new]\n")
    assert "Upgrade vllm-patchset" in bench.run("list", code=2).err


def test_every_setting_of_the_checks_is_known(bench):
    other = {bool: False, int: 7, tuple: ("a",)}
    checks = Checks(**{each.name: other[type(each.default)] for each in fields(Checks)})
    (bench.folder / "pin.toml").write_bytes(render_pin(replace(load_pin(bench.folder), checks=checks)))
    assert load_pin(bench.folder).checks == checks


def test_the_files_of_an_earlier_init_open(tmp_path):
    with tarfile.open(Path(__file__).parents[2] / "release/data/init-0.2.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    pin = Project(tmp_path).pin()
    assert pin.version == "0.11.0"
    assert load_budgets(pin.folder, is_finished=False).limits  # `update` adds its list of scenarios.


def test_a_stray_key_in_the_last_release_does_not_excuse_a_change(bench):
    clean = (bench.folder / "pin.toml").read_text()
    (bench.folder / "pin.toml").write_text(clean + "bound = []\n")
    for words in (["init"], ["add", "."], ["commit", "-m", "Release"], ["tag", "v1"]):
        git(bench.root, *words)
    (bench.folder / "pin.toml").write_text(clean)
    bench.add("faster.patch", FASTER_DIFF)
    assert "raise `revision` to 2" in bench.run("lint", code=1).out
