"""Making one host's inhibit file stop the agents of all hosts.

Agents share nothing but the pool, and their one right in it is to write to startds. So a stop is posted on a few of
those, as a lease, and every agent finds it among the slot ads that it reads anyway.
"""

from __future__ import annotations

from .model import Snapshot, Stop

# The stop outlasts the loss of all but one of these.
CARRIERS = 3


def of_others(snapshot: Snapshot) -> str:
    """Why another agent wants no drains, if one does."""
    found = (stop for node in snapshot.nodes for stop in node.stops if stop.agent != snapshot.agent)
    return min((f"{stop.path} exists on {stop.agent}" for stop in found), default="")


def orders(snapshot: Snapshot, lease: float) -> dict[str, list[Stop]]:
    """The whole list of stops for each node on which this agent's own must be posted, renewed or withdrawn."""
    agent, path, now = snapshot.agent, snapshot.inhibit_file, snapshot.now
    resting = {rest.node for rest in snapshot.rests if not rest.shape and rest.until > now}
    posted = {node.name: stop for node in snapshot.nodes for stop in node.stops if stop.agent == agent}
    usable = [node.name for node in snapshot.nodes if path and not node.unfit]
    # A node rests when a write to it has failed, so others are then tried.
    carriers = sorted(usable, key=lambda name: (name in resting, name not in posted, name))[:CARRIERS]
    result = {}
    for node in snapshot.nodes:
        others, own = [stop for stop in node.stops if stop.agent != agent], posted.get(node.name)
        if node.name in carriers and (not own or own.until - now <= lease / 2):
            result[node.name] = [*others, Stop(now + lease, agent, path)]
        elif own and not path:
            result[node.name] = others
    return result
