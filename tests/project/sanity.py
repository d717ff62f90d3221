"""Runs ansible-test sanity on the built artifact, because it sees no files through the checkout's links."""

import subprocess
import sys
import tempfile
from pathlib import Path

from ansible.release import __version__

from tests.lab.shell import BIN, CHECKOUT, run


def sanity(folder, *options):
    run(BIN / "ansible-galaxy", "collection", "build", "--output-path", folder, CHECKOUT)
    collection = folder / "ansible_collections/paddock/batch"
    (collection / "tests/sanity").mkdir(parents=True)
    run("tar", "xf", *folder.glob("*.tar.gz"), cwd=collection)
    # The project is Apache-2.0, and one action serves several modules.
    ignores = [
        f"plugins/modules/{path.name} validate-modules:missing-gplv3-license"
        for path in collection.glob("plugins/modules/*.py")
    ]
    ignores.append("plugins/action/with_bundle.py action-plugin-docs")
    release = ".".join(__version__.split(".")[:2])
    (collection / f"tests/sanity/ignore-{release}.txt").write_text("\n".join([*ignores, ""]))
    python = "{}.{}".format(*sys.version_info)
    command = [BIN / "ansible-test", "sanity", "--python", python, *options]
    streams = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    return subprocess.run(command, cwd=collection, text=True, check=False, **streams)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        result = sanity(Path(scratch))
    print(result.stdout)
    raise SystemExit(result.returncode)
