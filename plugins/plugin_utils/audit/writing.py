"""The audit's two files."""

from __future__ import annotations

import base64
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import jinja2

from ...module_utils import cpulist, storage
from ...module_utils.status import wording
from . import overview, report

HERE = Path(__file__).parent


def _visible(value: object) -> object:
    """Control characters, and those that turn the direction of text, are shown as escapes."""
    if not isinstance(value, str) or hasattr(value, "__html__") or value.isprintable():
        return "-" if value is None else value
    return "".join(c if c.isprintable() or c in "\n\t" else repr(c)[1:-1] for c in value)


def page(whole: Mapping[str, Any]) -> str:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(HERE),
        autoescape=True,
        finalize=_visible,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(words=wording, cpu_ids=cpulist.parse)
    script = (HERE / "page.js").read_text("utf-8")
    return environment.get_template("page.html.j2").render(
        report=whole,
        headline=report.headline(whole["summary"]),
        style=(HERE / "page.css").read_text("utf-8"),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
        **overview.overview(whole["hosts"]),
    )


def write(whole: Mapping[str, Any], folder: str) -> dict[str, str]:
    """Replace audit.json and audit.html, and return their paths."""
    umask = os.umask(0o077)
    os.umask(umask)
    os.makedirs(folder, exist_ok=True)
    texts = {"json": json.dumps(whole) + "\n", "html": page(whole)}
    paths = {kind: os.path.join(folder, f"audit.{kind}") for kind in texts}
    for kind, text in texts.items():
        storage.write(paths[kind], text.encode(), 0o666 & ~umask)
    return paths
