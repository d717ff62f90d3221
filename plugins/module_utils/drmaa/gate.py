"""Dependencies on HTCondor, which has none outside DAGMan.

A job with some matches no slot until this script, which the schedd runs, has seen them all succeed. It outlives
the submitter and restarts of the schedd. It reads each end as it comes, before the history can rotate it away.
So it wants every task's record only at its very first look, and after a restart it looks only for failures.
"""

from __future__ import annotations

import re
from collections.abc import Sequence

from .. import values

FAILED = "A job that it depends on did not succeed"
REQUIREMENT = "MY.PaddockReady =?= true"
# An id names one job or a whole cluster. `lacking` prints those of its ids that are not among the lines before them.
SCRIPT = r"""
lines() { printf '%s\n' "$@"; }
ask() { until found=$(lines $ids | xargs -n 200 "$@"); do sleep 5; done; }
lacking() { lines "$found" - $1 | awk '$0 == "-" { ids = 1; next } ids { if (!($0 in seen)) print; next } '"$2"; }
queued() { ids=$job; ask condor_q -af ClusterId -allusers; [ -n "$found" ]; }
fail() { while queued; do condor_rm -reason "$failed" $job && break; sleep 5; done; exit 0; }
every_task='!seen[$1 "." $2]++ && ++tasks[$1] >= $3 + 0 { seen[$1] }'
last_task='{ seen[$1]; seen[$1 "." $2] }'
ids=$job; ask condor_q -af PaddockSeen -allusers
case $found in true*) proof= ;; *) proof=$every_task ;; esac
pause=1 last=unread
while :; do
    ids=$(lines $left | cut -d. -f1 | sort -u)
    ask condor_q -af ClusterId ProcId -allusers
    if now=$(lines "$found" | sort) && [ "$now" != "$last" ]; then
        ended=$(lacking "$left" "$last_task")
        ids=$(lines $ended; lines $left | grep -v '[.]') found=
        [ -z "$ids" ] ||
            ask condor_history -af ClusterId ProcId TotalSubmitProcs 'JobStatus == 4 && ExitCode =?= 0' -backwards
        case $found in *false*) fail ;; esac
        [ -z "$proof" ] || [ -z "$(lacking "$ended" "$proof")" ] || fail
        found=$ended
        left=$(lacking "$left" '{ seen[$1] }')
        [ -n "$left" ] || break
        [ "$proof" != "$every_task" ] || condor_qedit $job PaddockSeen true
        last=$now proof=$last_task
    fi
    queued || exit 0
    sleep $pause; [ $pause -lt 10 ] && pause=$((pause + 1))
done
while queued; do condor_qedit $job PaddockReady true && break; sleep 5; done
"""


def check(after: Sequence[object]) -> None:
    for each in after:
        if isinstance(each, str) and not re.fullmatch(r"[1-9][0-9]{0,8}(\.(0|[1-9][0-9]{0,8}))?", each):
            raise values.invalid("after", each, "is not an HTCondor job's id. Write it like 12 or 12.0.")


def script(cluster: int, after: Sequence[str]) -> str:
    return f"job={cluster} left='{' '.join(after)}' failed='{FAILED}'{SCRIPT}"
