"""An execution environment built from meta/ has all that the controller's plugins import."""

import ast
import re
import sys

import yaml

from tests.lab.shell import CHECKOUT

WITH_ANSIBLE = {"ansible", "jinja2", "yaml"}
DISTRIBUTIONS = {"htcondor2": "htcondor", "classad2": "htcondor"}


def third_party(path, seen):
    """The packages that a file imports, itself or through others of ours."""
    if path in seen or not path.is_file():
        return
    seen.add(path)
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name.partition(".")[0] for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and not node.level:
            yield node.module.partition(".")[0]
        elif isinstance(node, ast.ImportFrom):
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            for target in (base, *(base / alias.name for alias in node.names)):
                yield from third_party(target.with_suffix(".py"), seen)


def test_the_requirements_cover_the_plugins():
    files = yaml.safe_load((CHECKOUT / "meta/execution-environment.yml").read_text())["dependencies"]
    required = set(re.findall(r"(?m)^[\w-]+", (CHECKOUT / files["python"]).read_text()))
    plugins = [path for kind in ("action", "filter", "inventory") for path in CHECKOUT.glob(f"plugins/{kind}/*.py")]
    seen = set()
    imported = {name for path in plugins for name in third_party(path, seen)} - sys.stdlib_module_names - WITH_ANSIBLE
    # The role drmaa copies that package without importing it.
    assert required == {DISTRIBUTIONS.get(name, name) for name in imported} | {"drmaa"}
    assert "openssh-clients" in (CHECKOUT / files["system"]).read_text()
