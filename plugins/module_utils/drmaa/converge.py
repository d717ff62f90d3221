"""Making a host or an account a submit host: read, plan, apply, and prove it with a job."""

from __future__ import annotations

import contextlib
import glob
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


def _point_at_master(wanted: Declaration, shared: bool, plan: wiring.Plan) -> None:
    path = f"{wanted.common}/act_qmaster"
    current = _read(path).strip().lower()
    # After a failover the file names a shadow master, and rightly so.
    standbys = _read(f"{wanted.common}/shadow_masters").lower().split()
    if not wanted.master or current.partition(".")[0] == wanted.master:
        return
    if current in (wanted.master, wanted.master.partition(".")[0], *standbys):
        return
    if shared or os.geteuid():
        plan.not_wired.append(f"the master: {path} names {current or 'none'}, and is not ours to change")
    else:
        plan.files.append(File(path, f"{wanted.master}\n".encode(), owner=files.read(path).owner))


def _plan(wanted: Declaration, place: wiring.Place, path: str, binding: Mapping[str, str] | None) -> wiring.Plan:
    shared = wanted.engine == "gridengine" and _is_shared(wanted.common)
    units = services.loaded(services.show(wanted.services, place)) if place.home else wanted.services
    plan = wiring.plan(wanted, place, path, library.shim(path), units, shared)
    plan.not_wired += [f"{unit}: it is no service of this account" for unit in wanted.services if unit not in units]
    if place.home and (obstacle := blocks.crontab_obstacle()):
        del plan.blocks[wiring.CRONTAB]
        plan.not_wired.append(f"cron: {obstacle}")
    if wanted.engine == "gridengine":
        _point_at_master(wanted, shared, plan)
    if not install.has_own_binding():
        if not binding:
            raise PaddockError("Neither this host nor the controller has the Python module drmaa. Install it on one.")
        plan.files += install.binding_files(binding)
    return plan


def _apply(plan: wiring.Plan, old: Mapping[str, Any], place: wiring.Place, outcome: Outcome) -> None:
    """Write the plan, and remove what earlier plans left beyond it."""
    kept = {file.path for file in plan.files}
    found = [*(path for pattern in place.file_patterns for path in glob.glob(pattern)), *install.copied_binding()]
    wanted = [*plan.files, *(File(path) for path in found if path not in kept)]
    plain = [file for file in wanted if not wiring.is_drop_in(file.path)]
    for before, after in files.stale(plain):
        # The shim and the binding's source are of no use in a diff.
        if after.path == place.shim or os.path.dirname(after.path) == install.binding_folder():
            outcome.change(after.path, *("present" if side.present else "" for side in (before, after)))
            files.converge([after], Outcome(check=outcome.check))
        else:
            files.converge([after], outcome)
    blocks.converge(
        {**dict.fromkeys([*place.block_paths, *old.get("blocks", [])], ""), **plan.blocks},
        old.get("created", []),
        outcome,
    )
    services.converge([file for file in wanted if file not in plain], place, outcome)
    if not outcome.check:
        for folder in {os.path.dirname(file.path) for file in plain if not file.present}:
            if folder == install.binding_folder():
                shutil.rmtree(f"{folder}/__pycache__", ignore_errors=True)
            if os.path.basename(folder) in ("drmaa", "paddock"):
                files.remove_empty_folders(folder)


def _subjects(
    wanted: Declaration, plan: wiring.Plan, place: wiring.Place, python: str | None, outcome: Outcome
) -> list[proof.Subject]:
    units = [] if place.home else services.loaded(services.show(wanted.services, place))
    if not place.home and (unknown := [unit for unit in wanted.services if unit not in units]):
        outcome.warnings.append(f"Not installed, so wired but not proved: {', '.join(unknown)}.")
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


def _proof_settings(params: Mapping[str, Any]) -> tuple[str, float]:
    deadline = values.duration(params["deadline"], "deadline")
    if deadline < 1:
        raise values.invalid("deadline", params["deadline"], "is too short. Use at least 1s.")
    when = {"true": "always", "false": "never"}.get(params["prove"].lower(), params["prove"])
    return values.choice(when, "prove", ("changed", "always", "never")), deadline


def _record(wanted: Declaration, path: str, plan: wiring.Plan, old: Mapping[str, Any]) -> dict[str, Any]:
    return {
        "engine": wanted.engine,
        "master": wanted.master,
        "host_name": wanted.host_name,
        "library": path,
        "environment": plan.variables,
        "parallel_environment": wanted.dialect.parallel_environment,
        "gpu_resource": wanted.dialect.gpu_resource,
        "services": wanted.services,
        "blocks": sorted(plan.blocks),
        "created": sorted(each for each in plan.blocks if each in old.get("created", []) or not os.path.lexists(each)),
    }


def _wire(
    wanted: Declaration, path: str, registration: Mapping[str, str], params: Mapping[str, Any], outcome: Outcome
) -> dict[str, Any]:
    place, old, (prove, deadline) = here(), _load(), _proof_settings(params)
    plan = _plan(wanted, place, path, params["binding"])
    new = _record(wanted, path, plan, old)
    trial = Outcome(check=True)
    _apply(plan, old, place, trial)
    bundle.claim("drmaa", params["bundle"], outcome)
    if trial.changed:
        if not outcome.check:
            # A run that is killed must leave a record of all that it may have edited, and owe the proof.
            _save({**new, **{key: sorted({*old.get(key, []), *new[key]}) for key in ("blocks", "created")}}, Outcome())
        _apply(plan, old, place, outcome)

    unwritten = [file.path for _, file in files.stale(plan.files)]
    pending = services.restart_pending(wanted.services, plan.variables, place, unwritten)
    result: dict[str, Any] = {"environment": plan.variables, "not_wired": plan.not_wired, "restart_pending": pending}
    if registration and not params["final"] and not _is_registered(wanted, plan, outcome):
        outcome.change("submit hosts", "", wanted.host_name)
        _save(new, outcome)
        return result if outcome.check else {**result, "steps": {"registration": registration}}
    outcome.warnings += [f"Not wired: {each}." for each in plan.not_wired]
    if pending:
        outcome.warnings.append(f"Restart these services to give them the DRMAA variables: {', '.join(pending)}.")

    subjects, status = _subjects(wanted, plan, place, params["python"] or None, outcome), os.stat(path)
    # Not the subjects: the fallback user differs from one administrator to the next.
    tried = (
        new,
        wanted.users,
        [each.service for each in subjects],
        params["python"] or None,
        status.st_size,
        status.st_mtime,
    )
    digest = hashlib.sha256(repr(tried).encode()).hexdigest()[:16]
    owed = trial.changed or old.get("proved") != digest
    if prove == "always" or (owed and prove == "changed"):
        if not outcome.check:
            result["proofs"] = _prove(subjects, deadline, outcome)
        owed = False
    _save(new if owed else {**new, "proved": digest}, outcome)
    return result


def present(params: Mapping[str, Any], outcome: Outcome) -> dict[str, Any]:
    """With `steps` in the result, the role installs and registers what they name, then calls again with `final`."""
    wanted, root = declaration.parse(params), not os.geteuid()
    _proof_settings(params)
    for user in wanted.users:
        identity.account(user, "users")
    registers = params["register"] and root and wanted.engine != "slurm"
    registration = {"engine": wanted.engine, "name": wanted.host_name} if registers else {}
    path = wanted.library or library.find(wanted.engine, wanted.sge_root) or ""
    packages = install.missing_packages(wanted, os.path.isfile(path), values.names(params["packages"], "packages"))
    if packages and root and not params["final"]:
        outcome.change("packages", "", "\n".join(packages))
        if registers:
            outcome.change("submit hosts", "", wanted.host_name)
        if outcome.check:
            outcome.warnings.append("The settings and the proof cannot be checked until the packages are installed.")
            return {"restart_pending": []}
        steps = {"packages": packages, "manager": install.manager()}
        return {"steps": {**steps, "registration": registration} if registers else steps, "restart_pending": []}
    if not os.path.isfile(path):
        looked = path or ", ".join(library.FOLDERS[wanted.engine]).format(root=wanted.sge_root)
        raise PaddockError(f"{diagnosis.MENDS['library_missing']} There is none at {looked}.")
    return _wire(wanted, path, registration, params, outcome)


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
