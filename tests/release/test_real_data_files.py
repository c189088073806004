"""The parsers for data files, which only a pin's environment is sure to have."""

import json

from modelcheck.wire.definitions import BUNDLED
from real_tool import run
from vllm_patchset.index.client import Index
from vllm_patchset.upstream.environment import interpreter

SOUND = {
    "chat.jinja": "{% for m in messages %}{%- generation -%}{{ m | tojson }}{% endgeneration %}{% break %}{% endfor %}",
    "tagged.yaml": "a: !own [1]\n---\nb: 2\n",
}
BROKEN = {"open.jinja": "{% if x %}", "open.yaml": "a: [1\n"}


def test_templates_and_yaml(pin, tmp_path):
    for name, text in (SOUND | BROKEN).items():
        (tmp_path / name).write_text(text)
    python = ("env", f"PYTHONPATH={BUNDLED.parent}", interpreter(pin, Index()), "-B")
    found = json.loads(run(*python, "-m", "modelcheck.probes.data_files", *SOUND, *BROKEN, folder=tmp_path).out)
    assert {name for name, error in found["errors"].items() if error != ""} == BROKEN.keys()
    assert all(found["errors"][name] for name in BROKEN)
