"""Writes each task's result as a line of JSON, for tests to read."""

import json
import os

from ansible.plugins.callback import CallbackBase


class CallbackModule(CallbackBase):
    CALLBACK_VERSION = 2.0
    CALLBACK_TYPE = "aggregate"
    CALLBACK_NAME = "lab_results"
    CALLBACK_NEEDS_ENABLED = False

    def _record(self, result, failed=False):
        line = {"host": result._host.name, "task": result._task.name, "result": dict(result._result)}
        line["result"]["failed"] = failed
        with open(os.environ["PADDOCK_LAB_RESULTS"], "a") as results:
            print(json.dumps(line, default=str), file=results)

    def v2_runner_on_ok(self, result):
        self._record(result)

    def v2_runner_on_failed(self, result, ignore_errors=False):
        self._record(result, failed=True)

    def v2_runner_on_unreachable(self, result):
        self._record(result, failed=True)
