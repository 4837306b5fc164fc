"""Short ways to say what the gate answered, and to bring an action to a state."""

import json
import threading
import uuid
from concurrent.futures import ThreadPoolExecutor

import grpc

from sayso.v1 import gate_pb2
from sayso.v1 import types_pb2 as pb
from tests.support import wait_until


def fresh():
    """An id that no other test has used."""
    return f"id-{uuid.uuid4().hex}"


def state(thing):
    return pb.ActionState.Name(thing.state).removeprefix("ACTION_STATE_").lower()


def said(answer):
    """The verdict and the state, such as "hold pending". Only the verdict if nothing is stored."""
    verdict = pb.Verdict.Name(answer.verdict).removeprefix("VERDICT_").lower()
    return f"{verdict} {state(answer)}" if answer.state else verdict


def to_run(grant):
    return json.loads(grant.arguments_json)


def story(sidecar, action):
    return [event.kind for event in sidecar.admin.events(action)]


def needs(action):
    """For each rule that holds the action, who has approved so far."""
    return {need.rule: list(need.approved_by) for need in action.requirements}


def approved(sidecar, tool="refund", amount=800, **fields):
    held = sidecar.agent.check(tool, {"amount": amount}, **fields)
    assert state(sidecar.fiona.approve(held)) == "approved"
    return held


def resume_next(agent, queue, **fields):
    """The grant, or None."""
    response = agent.call(agent.gate.ResumeNext, gate_pb2.ResumeNextRequest, queue=queue, **fields)
    return response.grant if response.HasField("grant") else None


def error_reason(error):
    return dict(tuple(error.trailing_metadata())).get("sayso-error-reason")


def race(calls):
    """Starts the calls together. Returns what each returned, or the RpcError that it raised."""
    calls = list(calls)
    start = threading.Barrier(len(calls))

    def run(call):
        start.wait()
        try:
            return call()
        except grpc.RpcError as error:
            return error

    with ThreadPoolExecutor(len(calls)) as pool:
        return list(pool.map(run, calls))


def set_policies(texts):
    """Returns once each sidecar runs its text. They reload side by side."""
    versions = {
        sidecar: sidecar.write_policy(text)
        for sidecar, text in texts.items()
        if sidecar.policy_file.read_text() != text
    }

    def in_force():
        statuses = {sidecar: sidecar.admin.status() for sidecar in versions}
        assert not any(status.reload_error for status in statuses.values()), statuses
        return all(statuses[sidecar].policy_version == versions[sidecar] for sidecar in versions)

    wait_until(in_force)
