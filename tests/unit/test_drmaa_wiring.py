"""The plan of a submit host."""

import os
import site

import pytest
from ansible_collections.paddock.batch.plugins.module_utils.drmaa import blocks, declaration, install, wiring
from ansible_collections.paddock.batch.plugins.module_utils.errors import PaddockError
from hypothesis import given
from hypothesis import strategies as st


def plan(home=None, shell="bash", shared=False, **params):
    wanted = declaration.parse({"host_name": "submit", **params})
    return wiring.plan(wanted, wiring.Place(home, shell), "/lib/libdrmaa.so", None, wanted.services, shared)


@given(st.text(), st.booleans())
def test_a_block_comes_and_goes_without_touching_the_rest(text, first):
    text += "\n"
    once = wiring.with_block(text, "A=1\n", "file", first)
    assert wiring.with_block(once, "A=1\n", "file", first) == once
    assert wiring.with_block(wiring.with_block(once, "A=2\n", "file", first), "", "file") == text


def test_a_block_that_an_editor_saved_with_crlf_is_still_ours():
    saved = wiring.with_block("mine\n", "A=1\n", "file").replace("\n", "\r\n")
    assert wiring.with_block(saved, "", "file") == "mine\r\n"


def test_a_block_that_lost_its_end_is_refused():
    with pytest.raises(PaddockError, match="not its end"):
        wiring.with_block(f"{wiring.BEGIN}mine\n", "A=1\n", "file")


def test_a_crontab_that_could_not_be_written_back_is_left_alone(tmp_path, monkeypatch):
    (tmp_path / "crontab").write_bytes("#!/bin/sh\necho '@daily ls café'\n".encode("latin-1"))
    (tmp_path / "crontab").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert "not UTF-8" in blocks.crontab_obstacle()


def test_the_binding_goes_where_python_looks(monkeypatch):
    """On Debian 11, sysconfig names a folder that is not on the path."""
    monkeypatch.setattr(site, "getsitepackages", lambda prefixes: ["/dist-packages"])
    monkeypatch.setattr(site, "getusersitepackages", lambda: "/dist-packages")
    assert os.path.dirname(install.binding_folder()) == "/dist-packages"


@pytest.mark.parametrize(
    ("engine", "master", "variable", "lines"),
    [
        ("slurm", "SLURM_CONF_SERVER", "SLURM_DRMAA_CONF", ['default: "--partition=long",', 'quick: "-p short"']),
        ("torque", "PBS_DEFAULT", "PBS_DRMAA_CONF", ['default: "-q long",', 'quick: "-q short"']),
    ],
)
def test_the_queue_reaches_each_category_that_names_none(engine, master, variable, lines):
    own = lines[1].split('"')[1]
    result = plan(engine=engine, master=" Head ", queue="long", categories={"wide": {"cores": 4}, "quick": own})
    (config,) = (file.content.decode() for file in result.files if file.path == result.variables[variable])
    assert result.variables[master] == "head"
    assert config.count("long") == 2 and all(line in config for line in lines)


def test_a_cell_that_the_cluster_shares_is_left_alone():
    result = plan(shared=True, queue="long")
    assert list(result.blocks) == ["/etc/environment"] and "sge_request" in result.not_wired[0]


def test_an_account_stays_inside_its_home_and_says_what_it_cannot_reach():
    result = plan("/home/alice", "dash", queue="long", services="galaxy")
    paths = {*result.blocks, *(file.path for file in result.files)} - {wiring.CRONTAB}
    assert len(paths) == 3 and all(path.startswith("/home/alice/") for path in paths)
    assert "plain SSH commands" in result.not_wired[0]


@pytest.mark.parametrize(
    ("params", "words"),
    [
        ({"environment": {"LD_PRELOAD": "x"}}, "every program"),
        ({"environment": {"A": "$(id)"}}, "cannot hold"),
        ({"categories": {"a": "-q x\nb -q y"}}, "cannot hold"),
        ({"categories": {"a": {"stdout": "x"}}}, "not a known key"),
        ({"categories": {"a": {}}}, "asks for nothing"),
        ({"library": "libdrmaa.so"}, "absolute"),
        ({"master": "ge; id"}, "host's name"),
        ({"engine": "lsf"}, "is not one of"),
    ],
)
def test_bad_declarations(params, words):
    with pytest.raises(PaddockError, match=words):
        plan(**params)
