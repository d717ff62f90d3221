"""Any description or declaration gives a value or a PaddockError, and a respelling gives the clean result."""

import contextlib

from ansible_collections.paddock.batch.plugins.module_utils.drmaa import (
    condor,
    declaration,
    job,
    native,
    template,
    wiring,
)
from ansible_collections.paddock.batch.plugins.module_utils.errors import PaddockError
from hypothesis import given, settings
from hypothesis import strategies as st

WORDS = [
    "4",
    "1G",
    "2h",
    "1:00:00",
    "7.1",
    "all.q",
    "gpu/slot",
    "-q x",
    "/a",
    "~x",
    "yes",
    "slurm",
    "A",
    "\ud800",
    "\0",
]
SCALARS = st.sampled_from([*WORDS, None, True, b"\xff"]) | st.integers() | st.floats() | st.text(max_size=8)
KEYS = st.sampled_from([*WORDS, 1, None, *native.SPECIFIED])
VALUES = (
    SCALARS | st.lists(SCALARS | st.lists(SCALARS, max_size=1), max_size=2) | st.dictionaries(KEYS, SCALARS, max_size=2)
)
SETTINGS = ["engine", "master", "library", "sge_root", "sge_cell", "queue", "categories", "environment", "services"]
SETTINGS += ["users", "parallel_environment", "gpu_resource"]
SPACES = st.sampled_from(["", " ", "\t", "\r\n", "\u00a0"])


def some(keys):
    return st.dictionaries(st.sampled_from(keys), VALUES, max_size=2)


@given(some(job.KEYS), st.sampled_from(native.ENGINES))
def test_any_job(fields, engine):
    with contextlib.suppress(PaddockError):
        wanted = job.parse(fields, "job", command="true")
        if engine == "htcondor":
            assert not any("\n" in text for text in condor.describe(wanted, True, 1).values())
        else:
            attributes = template.build(wanted, native.Dialect(engine), "cell", wanted.after)
            assert all(word.isascii() and word.isprintable() for word in attributes["drmaa_v_argv"][-1:])


@given(some(native.SPECIFIED) | VALUES, st.sampled_from(native.ENGINES) | SCALARS, st.none() | VALUES)
def test_any_input_of_the_filter(description, engine, gpu_resource):
    with contextlib.suppress(PaddockError):
        assert native.translate(description, native.Dialect.parse(engine, None, gpu_resource)).isprintable()


@given(some(SETTINGS), st.sampled_from(native.DRMAA_ENGINES), st.sampled_from([None, "/home/alice"]))
def test_any_declaration(params, engine, home):
    with contextlib.suppress(PaddockError):
        wanted = declaration.parse({"host_name": "submit", "engine": engine, **params})
        wiring.plan(wanted, wiring.Place(home), "/lib/libdrmaa.so", None, wanted.services, False)


@given(st.lists(st.sampled_from([wiring.BEGIN, wiring.END, wiring.END.strip(), "mine\n", "\r\n", "\ufeff", "#"])))
def test_any_file_around_a_block(pieces):
    text = "".join(pieces)
    with contextlib.suppress(PaddockError):
        once = wiring.with_block(text, "A=1\n", "file")
        assert once.count("A=1") == 1 and wiring.with_block(once, "A=1\n", "file") == once


@settings(max_examples=30)
@given(SPACES, SPACES, st.sampled_from([str.lower, str.upper, str.title]), st.sampled_from(native.DRMAA_ENGINES))
def test_a_respelling_gives_the_clean_result(before, after, case, engine):
    def typed(value, recase=case):
        return f"{before}{recase(str(value))}{after}"

    clean = {"cores": 4, "memory": "8g", "walltime": "12h", "queue": "long", "name": "cafe"}
    messy = {typed(key): typed(value) for key, value in clean.items()}
    messy.update({typed("queue"): typed("long", str), typed("name"): typed("café", str), "gpus": before})
    found = native.translate(messy, native.Dialect.parse(typed(engine), before, after))
    assert found == native.translate(clean, native.Dialect(engine))
