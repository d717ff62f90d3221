"""Making a host or an account a submit host: read, plan, apply, and prove it with a job."""

from __future__ import annotations

import contextlib
import hashlib
import os
import shutil
from collections.abc import Mapping, Sequence
from typing import Any

from .. import bundle, command, files, storage, values
from ..errors import PaddockError
from ..files import File
from ..outcome import Outcome
from . import (
    blocks,
    declaration,
    diagnosis,
    identity,
    install,
    library,
    proof,
    record,
    registry,
    services,
    template,
    wiring,
)
from .declaration import Declaration

NETWORK_FILESYSTEMS = ("nfs", "lustre", "gpfs", "ceph", "cifs", "smb", "fhgfs", "beegfs", "panfs", "afs")


def here() -> wiring.Place:
    if not os.geteuid():
        return wiring.Place()
    home = os.path.expanduser("~")
    # bash reads only the first of these.
    login = next((name for name in (".bash_profile", ".bash_login") if os.path.exists(f"{home}/{name}")), ".profile")
    return wiring.Place(home, os.path.basename(identity.account(None).pw_shell), login)


def _load() -> dict[str, Any]:
    try:
        return storage.load(record.own_path(), record.VERSION)
    except storage.Damaged:
        return {}


def _save(content: Mapping[str, Any], outcome: Outcome) -> None:
    files.converge([File.text(record.own_path(), storage.dump(content, record.VERSION))], outcome)


def _is_shared(folder: str) -> bool:
    return command.run(["stat", "-f", "-c", "%T", folder], check=False).stdout.startswith(NETWORK_FILESYSTEMS)


def _read(path: str) -> str:
    return os.fsdecode(files.read(os.path.realpath(path)).content or b"")


def _point_at_master(wanted: Declaration, shared: bool, plan: wiring.Plan, outcome: Outcome) -> None:
    path = f"{wanted.common}/act_qmaster"
    current = _read(path).strip().lower()
    # After a failover the file names a shadow master, and rightly so.
    standbys = _read(f"{wanted.common}/shadow_masters").lower().split()
    if not wanted.master or current.partition(".")[0] == wanted.master or current in (wanted.master, *standbys):
        return
    if shared or os.geteuid():
        plan.not_wired.append(f"the master: {path} names {current or 'none'}, and is not ours to change")
    else:
        files.converge([File(path, f"{wanted.master}\n".encode(), owner=files.read(path).owner)], outcome)


def _plan(wanted: Declaration, place: wiring.Place, path: str, shared: bool) -> wiring.Plan:
    units = services.loaded(services.show(wanted.services, place)) if place.home else wanted.services
    plan = wiring.plan(wanted, place, path, library.shim(path), units, shared)
    plan.not_wired += [f"{unit}: it is no service of this account" for unit in wanted.services if unit not in units]
    if place.home and (obstacle := blocks.crontab_obstacle()):
        del plan.blocks[wiring.CRONTAB]
        plan.not_wired.append(f"cron: {obstacle}")
    return plan


def _apply(plan: wiring.Plan, old: Mapping[str, Any], place: wiring.Place, outcome: Outcome) -> None:
    """Write the plan, and remove what the old record lists beyond it."""
    kept = {file.path for file in plan.files}
    wanted = [*plan.files, *(File(path) for path in old.get("files", []) if path not in kept)]
    plain = [file for file in wanted if not wiring.is_drop_in(file.path)]
    for before, after in files.stale(plain):
        # The shim and the binding's source are of no use in a diff.
        if after.path == place.shim or os.path.dirname(after.path) == install.binding_folder():
            outcome.change(after.path, *("present" if side.present else "" for side in (before, after)))
            files.converge([after], Outcome(check=outcome.check))
        else:
            files.converge([after], outcome)
    blocks.converge({**dict.fromkeys(old.get("blocks", []), ""), **plan.blocks}, old.get("created", []), outcome)
    services.converge([file for file in wanted if file not in plain], place, outcome)
    if not outcome.check:
        for folder in {os.path.dirname(file.path) for file in plain if not file.present}:
            if folder == install.binding_folder():
                shutil.rmtree(f"{folder}/__pycache__", ignore_errors=True)
            if os.path.basename(folder) in ("drmaa", "paddock"):
                files.remove_empty_folders(folder)


def _subjects(wanted: Declaration, plan: wiring.Plan, place: wiring.Place, python: str | None) -> list[proof.Subject]:
    units = [] if place.home else services.loaded(services.show(wanted.services, place))
    users = wanted.users or ([] if units else [identity.ordinary_user()])
    return [
        *(proof.Subject(plan.variables, service=unit, python=python) for unit in units),
        *(proof.Subject(plan.variables, user=user, python=python) for user in users),
    ]


def _prove(subjects: Sequence[proof.Subject], deadline: float, outcome: Outcome) -> list[dict[str, Any]]:
    # The job names no queue, so it also tries the default one.
    attributes = template.bare(["/bin/true"], "paddock_proof", "")
    reports = [proof.attempt(subject, attributes, deadline) for subject in subjects]
    for report in reports:
        if report["status"] in ("refused", "failed"):
            raise PaddockError(f"{report['as']} cannot run a job. {report['msg']}")
        if report["status"] != "ran":
            outcome.warnings.append(f"{report['as']}: {report['msg']}")
    return reports


def _is_registered(wanted: Declaration, plan: wiring.Plan, outcome: Outcome) -> bool:
    variables = {**plan.variables, **install.client_path(wanted.engine, wanted.sge_root)}
    try:
        return registry.is_registered(wanted.engine, wanted.host_name, variables)
    except PaddockError as error:
        if outcome.changed:
            return False
        # An outage of the master is no reason to fail a run that has nothing to do.
        outcome.warnings.append(f"Cannot ask whether this host is registered. {error}")
        return True


def present(params: Mapping[str, Any], outcome: Outcome) -> dict[str, Any]:
    """With `steps` in the result, the role installs and registers what they name, then calls again with `final`."""
    wanted, place, old = declaration.parse(params), here(), _load()
    deadline = values.duration(params["deadline"], "deadline")
    if deadline < 1:
        raise values.invalid("deadline", params["deadline"], "is too short. Use at least 1s.")
    prove = values.choice(
        {"True": "always", "False": "never"}.get(params["prove"], params["prove"]),
        "prove",
        ("changed", "always", "never"),
    )
    for user in wanted.users:
        identity.account(user, "users")
    registers = params["register"] and not place.home and wanted.engine != "slurm"
    steps = {"registration": {"engine": wanted.engine, "name": wanted.host_name}} if registers else {}
    path = wanted.library or library.find(wanted.engine, wanted.sge_root)
    has_library = bool(path and os.path.isfile(path))
    packages = install.missing_packages(wanted, has_library, values.names(params["packages"], "packages"))
    if packages and not place.home and not params["final"]:
        outcome.change("packages", "", "\n".join(packages))
        if outcome.check:
            outcome.warnings.append("The settings and the proof cannot be checked until the packages are installed.")
            if registers:
                outcome.change("submit hosts", "", wanted.host_name)
            return {"restart_pending": []}
        return {"steps": {**steps, "packages": packages, "manager": install.manager()}, "restart_pending": []}
    if not path or not has_library:
        looked = path or ", ".join(library.FOLDERS[wanted.engine]).format(root=wanted.sge_root)
        raise PaddockError(f"{diagnosis.MENDS['library_missing']} There is none at {looked}.")

    shared = wanted.engine == "gridengine" and _is_shared(wanted.common)
    plan = _plan(wanted, place, path, shared)
    copied = any(os.path.dirname(each) == install.binding_folder() for each in old.get("files", []))
    if not install.has_own_binding(copied):
        if not params["binding"]:
            raise PaddockError("Neither this host nor the controller has the Python module drmaa. Install it on one.")
        plan.files += install.binding_files(params["binding"])
    bundle.claim("drmaa", params["bundle"], outcome)

    new: dict[str, Any] = {
        "engine": wanted.engine,
        "master": wanted.master,
        "host_name": wanted.host_name,
        "library": path,
        "environment": plan.variables,
        "parallel_environment": wanted.dialect.parallel_environment,
        "gpu_resource": wanted.dialect.gpu_resource,
        "services": wanted.services,
        "files": sorted(file.path for file in plan.files),
        "blocks": sorted(plan.blocks),
        "created": [
            each for each in sorted(plan.blocks) if each in old.get("created", []) or not os.path.lexists(each)
        ],
    }
    subjects = _subjects(wanted, plan, place, params["python"] or None)
    status = os.stat(path)
    digest = hashlib.sha256(repr((new, plan, subjects, status.st_size, status.st_mtime)).encode()).hexdigest()[:16]
    trial = Outcome(check=True)
    _apply(plan, old, place, trial)
    if wanted.engine == "gridengine":
        _point_at_master(wanted, shared, wiring.Plan({}), trial)
    if trial.changed and not outcome.check:
        # A run that is killed must leave a record of all that it may have written, and owe the proof.
        _save(
            {**new, **{key: sorted({*old.get(key, []), *new[key]}) for key in ("files", "blocks", "created")}},
            Outcome(),
        )
    _apply(plan, old, place, outcome)
    if wanted.engine == "gridengine":
        _point_at_master(wanted, shared, plan, outcome)

    pending = services.restart_pending(wanted.services, plan.variables, place)
    result: dict[str, Any] = {"environment": plan.variables, "not_wired": plan.not_wired, "restart_pending": pending}
    owed = trial.changed or old.get("proved") != digest
    if registers and not params["final"] and not _is_registered(wanted, plan, outcome):
        outcome.change("submit hosts", "", wanted.host_name)
        if outcome.check:
            return result
        _save(new, outcome)
        return {**result, "steps": steps}
    outcome.warnings += [f"Not wired: {each}." for each in plan.not_wired]
    if pending:
        outcome.warnings.append(f"Restart these services to give them the DRMAA variables: {', '.join(pending)}.")
    if not outcome.check and (prove == "always" or (owed and prove == "changed")):
        result["proofs"], owed = _prove(subjects, deadline, outcome), False
    _save(new if owed else {**new, "proved": digest}, outcome)
    return result


def absent(params: Mapping[str, Any], outcome: Outcome) -> dict[str, Any]:
    """The host is unregistered first, since the record that tells of it goes last."""
    old, place = _load(), here()
    if old and params["register"] and not params["final"] and not place.home and old["engine"] != "slurm":
        registration = {"engine": old["engine"], "name": old["host_name"]}
        return {"steps": {"registration": registration}, "restart_pending": []}
    _apply(wiring.Plan({}), old, place, outcome)
    files.converge([File(record.own_path())], outcome)
    bundle.release("drmaa", outcome)
    if not outcome.check:
        files.remove_empty_folders(place.config)
    return {"restart_pending": []}


def converge(params: Mapping[str, Any], outcome: Outcome) -> dict[str, Any]:
    locked = contextlib.nullcontext() if os.geteuid() or outcome.check else storage.lock("drmaa")
    with locked:
        return (present if params["state"] == "present" else absent)(params, outcome)
