"""make demo: bare hosts become a pool. Each step_NN_*.py here adds HOSTS and shows one thing with show(lab)."""

import importlib
import re
import subprocess
import sys
import time
from pathlib import Path

from tests.lab.lab import Lab
from tests.lab.shell import BIN, CHECKOUT, LabError, say

STEPS = [importlib.import_module(f"tests.demo.{path.stem}") for path in sorted(Path(__file__).parent.glob("step_*.py"))]
NEXT = """
The lab is up. After `. .venv/bin/activate`, try:

  ansible -i inventories/lab ep1 -m paddock.batch.cgroup -a 'path=batch/try memory_max=512M' --diff
  ansible -i inventories/lab cm -a condor_status
  ansible-playbook -i inventories/lab paddock.batch.site --check --diff

`make lab-down` removes it."""


def main():
    start, lab = time.monotonic(), Lab()
    lab.up(**{name: spec for step in STEPS for name, spec in getattr(step, "HOSTS", {}).items()})
    for step in STEPS:
        getattr(step, "prepare", lambda lab: None)(lab)
    say("Applying paddock.batch.site")
    site = [BIN / "ansible-playbook", "-i", lab.inventory, "paddock.batch.site"]
    with subprocess.Popen(site, cwd=CHECKOUT, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE, text=True) as first:
        sys.stdout.writelines(line for line in first.stdout if line.strip() and not line.startswith("skipping"))
    if first.returncode:
        raise LabError("paddock.batch.site failed.")
    say("Applying it again")
    recap = lab.plain("ansible-playbook", "paddock.batch.site").partition("PLAY RECAP")[2].partition("\n")[2]
    print(recap.strip())
    if re.search(r"changed=[1-9]", recap):
        raise LabError("The second run changed something.")
    for step in STEPS:
        step.show(lab)
    say(f"Done in {time.monotonic() - start:.0f} s")
    print(NEXT)


sys.stdout.reconfigure(line_buffering=True)
try:
    main()
except LabError as error:
    raise SystemExit(str(error)) from None
