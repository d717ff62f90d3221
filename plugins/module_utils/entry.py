"""The frame around every module: call the library, and turn its answer or its refusal into a result."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import Any

from . import bundle
from .errors import PaddockError
from .outcome import Outcome

# For modules whose action plugin sends the bundle.
BUNDLE_OPTION = {"bundle": {"type": "str"}}


def run(module: Any, work: Callable[[dict[str, Any], Outcome], Mapping[str, Any] | None]) -> None:
    """Call work(parameters, outcome) for an AnsibleModule, and exit with what it returns."""
    outcome = Outcome(check=module.check_mode)
    try:
        result = work(module.params, outcome) or {}
    except bundle.Missing:
        module.exit_json(changed=False, bundle_missing=True)
    except PaddockError as error:
        module.fail_json(msg=str(error))
    except PermissionError as error:
        module.fail_json(msg=f"{error}. This needs root: set become, or pass --become.")
    except OSError as error:
        module.fail_json(msg=str(error))
    for warning in outcome.warnings:
        module.warn(warning)
    module.exit_json(changed=outcome.changed, **({"diff": outcome.diff} if module._diff else {}), **result)
