"""Runs a module from the bundle, for the action plugin. The call arrives on standard input, already validated."""

from __future__ import annotations

import importlib
import importlib.util
import json
import sys

from ..plugins.module_utils import entry
from ..plugins.module_utils.errors import PaddockError


def main(argv: list[str]) -> int:
    if len(argv) != 1 or not argv[0].isidentifier():
        raise PaddockError("Only Ansible calls this command.")
    call = json.load(sys.stdin)
    module = importlib.import_module(f"..plugins.modules.{argv[0]}", __package__)
    if hasattr(module, "NEEDS") and not importlib.util.find_spec(module.NEEDS):
        return entry.DECLINED
    print(json.dumps(entry.result_of(module.work, call["params"], call["check"], call["diff"])))
    return 0
