"""ansible-test sanity, with those of its tests that need no download. `make sanity` runs the others too."""

import re

from tests.project.sanity import sanity

OFFLINE = (
    *("action-plugin-docs", "compile", "line-endings", "no-assert", "no-get-exception", "no-illegal-filenames"),
    *("no-smart-quotes", "replace-urlopen", "shebang", "symlinks", "use-argspec-type-path", "use-compat-six"),
)


def test_each_passes_and_sees_files(tmp_path):
    done = sanity(tmp_path, *(f"--test={name}" for name in OFFLINE))
    assert done.returncode == 0, done.stdout
    assert tuple(re.findall(r'Running sanity test "([\w-]+)"', done.stdout)) == OFFLINE
    assert "No tests applicable" not in done.stdout
