"""The adapter to the `drmaa` binding: Grid Engine, Torque/PBS and Slurm as a backend.

It calls the binding's C wrappers. Its Session class shares one error buffer between threads,
and loses the id of a job that ended without usage figures.
"""

from __future__ import annotations

import contextlib
import ctypes
import functools
import importlib.util
import os
import re
import sys
import threading
import time
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from ..errors import PaddockError
from . import diagnosis, library, native, template
from .backend import Submission, Unreachable
from .job import Job, JobResult

BUFFER = 1024
SIZE = ctypes.c_size_t(BUFFER)
# The binding loads the library's symbols globally, and a submission calls them with nothing in between. Those that
# wait for nothing keep the interpreter's lock: to win it back from a busy thread takes far longer than they do.
LOCAL, REMOTE = ctypes.PyDLL(None), ctypes.CDLL(None)
COMMUNICATION, ALREADY_ACTIVE, TRY_LATER, INVALID_JOB, TIMEOUT, NO_USAGE = 2, 11, 16, 18, 23, 24
FAILED = 0x40
ACTIONS = {"hold": 2, "release": 3, "cancel": 4}
STATES = {0x10: "queued", **dict.fromkeys((0x11, 0x12, 0x13), "held"), **dict.fromkeys(range(0x20, 0x24), "running")}
SYSTEMS = {"slurm": "slurm", "torque": "torque", "pbs": "pbs", "ge|grid": "gridengine"}
# After these words the master may have the job, and a second submission could run it twice.
# Grid Engine says the same for a request that was never sent and for one whose answer was lost.
MAYBE_DELIVERED = re.compile(r"receiving|timed? ?out|qmaster|gdi", re.IGNORECASE)
# So a job is sent only to a Grid Engine master that has answered this recently, if need be about an unused id.
HEARD_SECONDS, UNUSED_ID = 0.05, "10000000"


class LibraryError(PaddockError):
    def __init__(self, code: int, said: str) -> None:
        super().__init__(diagnosis.explain(said))
        self.code, self.said = code, said

    @property
    def passing(self) -> bool:
        return self.code in (COMMUNICATION, TRY_LATER) or diagnosis.classify(self.said) == "master_down"


def _import() -> Any:
    path = os.environ.get(library.VARIABLE, "")
    if os.geteuid() and not importlib.util.find_spec("drmaa"):
        # The command runs isolated, and without root the role puts the binding in the account's own folder.
        from ..bundle import site_packages  # The command must start quickly.

        sys.path.append(site_packages())
    try:
        if path:
            try:
                ctypes.CDLL(path)
            except OSError:
                if not (os.path.isfile(path) and (shim := library.shim(path))):
                    raise
                # The descriptor stays open, since the loader knows the shim by this path.
                descriptor = os.memfd_create("drmaa")
                os.write(descriptor, shim)
                ctypes.CDLL(f"/proc/self/fd/{descriptor}")
        return importlib.import_module("drmaa.wrappers")
    except (ImportError, OSError, RuntimeError, AttributeError) as error:
        raise PaddockError(diagnosis.explain(str(error))) from error


def _task_ids(handle: ctypes.c_void_p, count: int) -> list[str]:
    text, found = ctypes.create_string_buffer(BUFFER), []
    for _ in range(count):
        LOCAL.drmaa_get_next_job_id(handle, text, SIZE)
        found.append(text.value.decode())
    LOCAL.drmaa_release_job_ids(handle)
    return found


class Session:
    def __init__(self, settings: Mapping[str, Any], engine: str | None, variables: Mapping[str, str]) -> None:
        # The library reads its settings from the process's environment.
        os.environ.update(variables)
        self._c = _import()
        # Grid Engine's library gives one thread the answer to another's request when it reconnects.
        self._turn = threading.Lock()
        self._heard = 0.0
        # The tasks of each Grid Engine array that have not ended.
        self._arrays: dict[str, set[str]] = {}
        self._template = ctypes.c_void_p()
        self._filled: template.Template = {}
        self._said, self._job_id = (ctypes.create_string_buffer(BUFFER) for _ in range(2))
        try:
            self._call("init", None)
        except LibraryError as error:
            if error.code == ALREADY_ACTIVE:
                raise PaddockError("DRMAA allows one session in a process. Share the executor that is open.") from None
            from .registry import second_opinion  # Only errors need it, and the command must start quickly.

            raise LibraryError(error.code, second_opinion(error.said, os.environ)) from None
        try:
            self.engine = self._identify(engine)
        except PaddockError:
            self.close(True)
            raise
        self.has_arrays = self.engine in ("gridengine", "slurm")
        self._dialect = native.Dialect.of_site(self.engine, settings)
        self._cluster = template.cluster_name(os.environ)

    def _call(self, function: str, *arguments: object) -> None:
        said = ctypes.create_string_buffer(BUFFER)
        try:
            getattr(self._c, f"drmaa_{function}")(*arguments, said, BUFFER)
        except Exception as error:  # The binding raises a bare Exception for one code.
            if not (code := re.match(r"code (\d+):", str(error))):
                raise
            raise LibraryError(int(code[1]), said.value.decode(errors="replace")) from None

    def _text(self, function: str, *arguments: object) -> str:
        text = ctypes.create_string_buffer(BUFFER)
        self._call(function, text, BUFFER, *arguments)
        return text.value.decode(errors="replace")

    def _number(self, function: str, status: ctypes.c_int) -> int:
        number = ctypes.c_int()
        self._call(function, ctypes.byref(number), status)
        return number.value

    def _identify(self, wanted: str | None) -> str:
        system = self._text("get_DRM_system")
        found = next((name for pattern, name in SYSTEMS.items() if re.search(pattern, system, re.IGNORECASE)), None)
        if wanted and found and wanted != found and {wanted, found} != {"torque", "pbs"}:
            raise PaddockError(f"engine: {wanted}, but the DRMAA library is for {system}. Set {library.VARIABLE}.")
        if not (engine := wanted or found):
            raise PaddockError(f"The DRMAA library is for {system}, which Paddock does not know. Name the engine.")
        return engine

    def prepare(self, job: Job, after: Sequence[str], indices: range | None) -> Submission:
        bulk = indices if self.has_arrays else None
        index = indices[0] if indices else None
        build = functools.partial(template.build, job, self._dialect, self._cluster, after, index, bool(bulk))
        if self.engine == "slurm":
            # The launcher must name the variables that this process has at the moment of the submission.
            native.check(job, self._dialect)
            return lambda: self._submit(job.name, build(), bulk)
        return functools.partial(self._submit, job.name, build(), bulk)

    def _submit(self, name: str, attributes: template.Template, bulk: range | None) -> list[str]:
        """Only one thread submits, so one template and one buffer serve."""
        heard, self._heard = self._heard, 0.0
        if self.engine == "gridengine" and time.monotonic() > heard + HEARD_SECONDS:
            next(self.states([UNUSED_ID]))
        ids, handle, said = ctypes.c_void_p(), self._template, self._said
        if not (code := self._fill(attributes)):
            with self._turn:
                if bulk:
                    code = REMOTE.drmaa_run_bulk_jobs(ctypes.byref(ids), handle, bulk[0], bulk[-1], 1, said, SIZE)
                else:
                    code = REMOTE.drmaa_run_job(self._job_id, SIZE, handle, said, SIZE)
        if code:
            raise self._refusal(name, code)
        self._heard = time.monotonic()
        if not bulk:
            return [self._job_id.value.decode()]
        tasks = _task_ids(ids, len(bulk))
        if self.engine == "gridengine":
            self._arrays[tasks[0].partition(".")[0]] = set(tasks)
        return tasks

    def _fill(self, attributes: template.Template) -> int:
        """Set what differs from the last job, and return the library's error code."""
        last, self._filled = self._filled, {}
        handle, said, code = self._template, self._said, 0
        # DRMAA cannot unset an attribute.
        if last.keys() != attributes.keys():
            self._drop_template()
            last, code = {}, LOCAL.drmaa_allocate_job_template(ctypes.byref(handle), said, SIZE)
        for name, value in attributes.items():
            if code or value == last.get(name):
                continue
            if isinstance(value, str):
                code = LOCAL.drmaa_set_attribute(handle, name.encode(), value.encode(), said, SIZE)
            else:
                vector = (ctypes.c_char_p * (len(value) + 1))(*map(os.fsencode, value))
                code = LOCAL.drmaa_set_vector_attribute(handle, name.encode(), vector, said, SIZE)
        if not code:
            self._filled = attributes
        return code

    def _drop_template(self) -> None:
        if self._template:
            LOCAL.drmaa_delete_job_template(self._template, self._said, SIZE)
            self._template.value = None

    def _refusal(self, name: str, code: int) -> PaddockError:
        error = LibraryError(code, self._said.value.decode(errors="replace"))
        if not error.passing:
            return error
        if code == TRY_LATER or not MAYBE_DELIVERED.search(error.said):
            return Unreachable(str(error))
        return PaddockError(f"The master may have it all the same, so look for {name} there. {error}")

    def wait(self) -> JobResult | None:
        if result := self._next_end():
            self._forget(str(result.id))
        return result

    def _forget(self, job_id: str) -> None:
        array = job_id.partition(".")[0]
        left = self._arrays.get(array, set())
        left.discard(job_id)
        if not left:
            self._arrays.pop(array, None)

    def _next_end(self) -> JobResult | None:
        text, status = ctypes.create_string_buffer(BUFFER), ctypes.c_int()
        usage = ctypes.POINTER(self._c.drmaa_attr_values_t)()
        try:
            self._call("wait", b"DRMAA_JOB_IDS_SESSION_ANY", text, BUFFER, ctypes.byref(status), 1, ctypes.byref(usage))
        except LibraryError as error:
            if error.code == TIMEOUT:
                return None
            if error.code != NO_USAGE or not text.value:
                raise
            # Grid Engine has status 0 for a job whose end it missed, which must not pass for a success.
            if not self._number("wifaborted", status):
                return self._missed(text.value.decode())
        killed_by = self._text("wtermsig", status) if self._number("wifsignaled", status) else ""
        exited = self._number("wifexited", status) and not self._number("wifaborted", status)
        exit_code = self._number("wexitstatus", status) if exited else None
        if exit_code == 0 and self.engine == "slurm" and self._failed(text.value.decode()):
            exit_code = None
        return template.result(text.value.decode(), exit_code, killed_by, self._usage(usage))

    def _missed(self, job_id: str) -> JobResult | None:
        """While it reconnects, the library also gives up on jobs that go on. The periodic check ends those."""
        if next(self.states([job_id])) != "gone":
            return None
        return self.recover(job_id) or JobResult(job_id, cause="unavailable")

    def _failed(self, job_id: str) -> bool:
        """slurm-drmaa gives exit code 0 for a job that was cancelled before it ran, or that Slurm has forgotten."""
        status = ctypes.c_int()
        with contextlib.suppress(PaddockError):
            self._ask("job_ps", job_id, ctypes.byref(status))
        return status.value == FAILED

    def _usage(self, handle: Any) -> dict[str, str]:
        text, found = ctypes.create_string_buffer(BUFFER), {}
        if handle:
            while self._c.drmaa_get_next_attr_value(handle, text, BUFFER) == 0:
                name, _, value = text.value.decode(errors="replace").partition("=")
                found[name] = value
            self._c.drmaa_release_attr_values(handle)
        return found

    def states(self, job_ids: Sequence[str]) -> Iterator[str]:
        status = ctypes.c_int()
        for job_id in job_ids:
            yield STATES.get(status.value, "gone") if self._ask("job_ps", job_id, ctypes.byref(status)) else "gone"

    def _ask(self, function: str, job_id: str, argument: object) -> bool:
        """Make a request about one job, and return whether the engine knows the job."""
        try:
            with self._turn:
                self._call(function, job_id.encode(), argument)
        except LibraryError as error:
            if error.code == INVALID_JOB or re.search(r"already complet|Invalid job id", error.said):
                return False
            # Grid Engine spends only so long on one deletion, and expects to be asked again.
            if "Discontinued delete" in error.said:
                self._ask(function, job_id, argument)
                return True
            raise Unreachable(str(error)) if error.passing else error from None
        return True

    def recover(self, job_id: str) -> JobResult | None:
        self._forget(job_id)
        return template.recorded(job_id, self._cluster) if self.engine == "gridengine" else None

    def control(self, action: str, job_ids: Sequence[str]) -> Sequence[str]:
        requests: dict[str, list[str]] = {}
        # Grid Engine's time for deleting an array task by task grows with the square of its size.
        asked = set(job_ids) if action == "cancel" and len(job_ids) > 1 else set()
        whole = {array for array, left in self._arrays.copy().items() if left <= asked}
        for job_id in job_ids:
            array = job_id.partition(".")[0]
            requests.setdefault(array if array in whole else job_id, []).append(job_id)
        return [each for name, ids in requests.items() if self._ask("control", name, ACTIONS[action]) for each in ids]

    def close(self, idle: bool) -> None:
        self._drop_template()
        with contextlib.suppress(LibraryError):
            self._call("exit")
