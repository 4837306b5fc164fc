// Does what tests/typescript/clients.py asks, as driver.py there does with the Python client.

import { createInterface } from "node:readline";
import { trace } from "@opentelemetry/api";
import { parse, stringify } from "lossless-json";
import { currentAction, Decimal, Gate, Pending, scope, Worker } from "sayso-client";

if (process.env.OTEL_EXPORTER_OTLP_ENDPOINT) {
  const { NodeTracerProvider, SimpleSpanProcessor } = await import("@opentelemetry/sdk-trace-node");
  const { OTLPTraceExporter } = await import("@opentelemetry/exporter-trace-otlp-grpc");
  const spanProcessors = [new SimpleSpanProcessor(new OTLPTraceExporter())];
  new NodeTracerProvider({ spanProcessors }).register();
}

const decimals = [{ test: (value) => value instanceof Decimal, stringify: String }];
const say = (message) => console.log(stringify(message, null, 0, decimals));
const ms = (seconds) => (seconds === undefined ? undefined : seconds * 1000);
const bytes = (text) => ({ data: Buffer.from(text, "hex"), format: "hex" });
const hex = (checkpoint) => (checkpoint ? Buffer.from(checkpoint.data).toString("hex") : null);

const releases = new Map();
const runs = new Map();

/** Aborts when the test releases this request. */
function release(id) {
  if (!releases.has(id)) releases.set(id, new AbortController());
  return releases.get(id);
}

async function released(id) {
  const { signal } = release(id);
  if (!signal.aborted) await new Promise((resolve) => signal.addEventListener("abort", resolve));
}

function guarded(gate, ask) {
  const options = {
    name: ask.tool,
    onHold: ask.queue ? "defer" : ask.on_hold === "wait" ? "wait" : "throw",
    queue: ask.queue,
    waitMs: ask.on_hold === "wait" ? ms(ask.wait) : undefined,
    reviewResult: ask.review_result,
    noEffect: (error) => error instanceof RangeError,
  };
  return gate.guard(options, async (args) => {
    say({ id: ask.id, ran: args, action_id: currentAction().actionId });
    if (ask.does === "block") await released(ask.id);
    if (ask.does === "fail") throw new Error("the bank is closed");
    if (ask.does === "fail_harmlessly") throw new RangeError("no such order");
    if (ask.does === "nest") await gate.check("get_order", {});
    return ask.does === "overflow" ? "x".repeat(1 << 20) : { paid: args };
  });
}

function inScope(ask, work) {
  const options = {
    runId: ask.run_id,
    callId: ask.call_id,
    context: ask.context,
    checkpoint: ask.checkpoint && bytes(ask.checkpoint),
  };
  return scope(options, async (seen) => {
    const value = await work();
    if (value instanceof Pending) return { pending: `${value}`, action_id: value.actionId };
    return { value, edits: seen.edits, checkpoint: hex(seen.answers.at(-1).checkpoint) };
  });
}

function shown(ask, run) {
  if (!run) return { state: null };
  runs.set(ask.holder, run);
  const { state, revision, result = null } = run;
  return { state, revision, result, claimed: run.claimId !== "", checkpoint: hex(run.checkpoint) };
}

const operations = {
  call: (gate, ask) =>
    trace.getTracer("driver").startActiveSpan("turn", (span) => {
      return inScope(ask, () => guarded(gate, ask)(ask.arguments)).finally(() => span.end());
    }),
  resume: (gate, ask) =>
    inScope(ask, () => gate.resume(guarded(gate, ask), ask.action_id, { waitMs: ms(ask.wait) })),
  work: (gate, ask) =>
    new Worker([guarded(gate, ask)], { concurrency: ask.concurrency }).run(release(ask.id)),
  drain: (gate, ask) => new Worker([guarded(gate, ask)]).drain(),
  async watch(gate, ask) {
    const where = { actionId: ask.action_id, runId: ask.run_id, states: ask.states };
    for await (const action of gate.watch(where)) {
      say({ id: ask.id, seen: action.state });
    }
  },
  async save_run(gate, ask) {
    const run = runs.get(ask.holder) ?? ask.run_id;
    return shown(ask, await gate.saveRun(run, bytes(ask.checkpoint), { queue: ask.queue }));
  },
  get_run: async (gate, ask) => shown(ask, await gate.getRun(ask.run_id)),
  claim_run: async (gate, ask) =>
    shown(ask, await gate.claimRun(ask.run_id, { waitMs: ms(ask.wait) })),
  claim_next_run: async (gate, ask) => shown(ask, await gate.claimNextRun(ask.queue)),
  keep_run: (gate, ask) => gate.renewingRun(runs.get(ask.holder), () => released(ask.id)),
  release_run: async (gate, ask) => shown(ask, await gate.releaseRun(runs.get(ask.holder))),
  finish_run: async (gate, ask) =>
    shown(ask, await gate.finishRun(runs.get(ask.holder), { result: ask.result })),
  async list_runs(gate, ask) {
    const found = await gate.listRuns({ queue: ask.queue, states: ask.states });
    return { ids: found.map((run) => run.id) };
  },
};

async function serve(ask) {
  const { id, server, token } = ask;
  const gate = new Gate({ server, token, timeoutMs: ms(ask.timeout), leaseMs: ms(ask.lease) });
  try {
    say({ id, ended: (await operations[ask.operation](gate, ask)) ?? {} });
  } catch (error) {
    const { name, reason, message, actionId } = error;
    say({ id, ended: { error: reason ? name : "own", reason, message, action_id: actionId } });
  }
}

for await (const line of createInterface({ input: process.stdin })) {
  const exact = parse(line);
  const ask = { ...JSON.parse(line), arguments: exact.arguments, result: exact.result };
  if (ask.operation === "release") {
    release(ask.id).abort();
  } else {
    void serve(ask);
  }
}
