"""A job from the host `submit` to the Grid Engine on `ge`."""

from tests.lab import grid
from tests.lab.shell import say

HOSTS = grid.HOSTS
SUBMIT = "paddock submit --wait --cores 2 --memory 1G --walltime 5m --stdout demo.out --"


def prepare(lab):
    say("Installing Grid Engine on ge")
    grid.start_master(lab)


def show(lab):
    say("DRMAA: on submit, a plain `import drmaa` works, and alice runs a job")
    submit = lab["submit"]
    print(submit.python("import drmaa\nwith drmaa.Session() as session: print(session.drmsInfo)", user="alice"))
    command = f"{SUBMIT} sh -c 'echo Job $JOB_ID ran on $(hostname) with $NSLOTS slots.'"
    print(f"$ {command}")
    print(submit.sh(command, user="alice"))
    print(lab["ge"].sh("cat demo.out", user="alice"))
