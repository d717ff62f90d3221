"""The manual and the specifications agree with the code."""

import importlib
import json
import re

import pytest
import yaml

from tests import reference
from tests.lab.shell import BIN, CHECKOUT, run

PAGES = sorted([CHECKOUT / "README.md", *CHECKOUT.glob("docs/**/*.md")])
MODULES = sorted(path.stem for path in CHECKOUT.glob("plugins/modules/*.py"))


@pytest.fixture(scope="module")
def documented():
    names = [f"paddock.batch.{name}" for name in MODULES]
    return json.loads(run(BIN / "ansible-doc", "--json", *names).stdout)


def test_the_command_knows_the_release():
    release = yaml.safe_load((CHECKOUT / "galaxy.yml").read_text())["version"]
    assert run(BIN / "paddock", "--version").stdout == f"paddock {release}\n"


def test_the_reference_is_current():
    assert [page.name for page, text in reference.pages().items() if page.read_text() != text] == []


@pytest.mark.parametrize("name", MODULES)
def test_a_module_documents_the_options_that_it_takes(name, documented):
    def summary(options):
        return {key: (spec.get("type", "str"), spec.get("default")) for key, spec in options.items()}

    module = importlib.import_module(f"ansible_collections.paddock.batch.plugins.modules.{name}")
    assert summary(documented[f"paddock.batch.{name}"]["doc"]["options"]) == summary(module.SPEC["argument_spec"])


@pytest.mark.parametrize("role", sorted((CHECKOUT / "roles").iterdir()), ids=lambda role: role.name)
def test_a_role_specifies_its_defaults(role):
    options = yaml.safe_load((role / "meta/argument_specs.yml").read_text())["argument_specs"]["main"]["options"]
    defaults = yaml.safe_load((role / "defaults/main.yml").read_text())
    assert defaults.keys() <= options.keys()
    assert {name: spec["default"] for name, spec in options.items() if "default" in spec}.items() <= defaults.items()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text())
    assert [target for target in targets if not (page.parent / target).exists()] == []


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_every_example_is_run_by_a_test(page):
    """Blocks marked `text` show output, and those marked `console` the commands that run the tests themselves."""
    tests = "".join(path.read_text() for path in CHECKOUT.glob("tests/**/*.py"))
    blocks = re.findall(r"(?ms)^(?:<!-- test: (\S+) -->\n)?```(\w*)\n(.*?)^```$", page.read_text())
    untested = [body for name, kind, body in blocks if kind not in ("text", "console") and f'"{name}"' not in tests]
    unmarked = [body for name, kind, body in blocks if kind not in ("text", "console") and not name]
    assert untested + unmarked == []
