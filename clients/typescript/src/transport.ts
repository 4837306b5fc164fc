/** Sends RPCs with deadlines and retries. */

import { setTimeout as sleep } from "node:timers/promises";
import { createSecureContext } from "node:tls";
import {
  create,
  type DescMessage,
  type DescMethod,
  fromBinary,
  type MessageInitShape,
  type MessageShape,
  toBinary,
} from "@bufbuild/protobuf";
import * as grpc from "@grpc/grpc-js";
import { SaysoError, Unavailable } from "./errors.js";
import { type Settings, tlsFromEnvironment } from "./settings.js";
import { headers } from "./tracing.js";
import { pauses } from "./waiting.js";

const MAX_MESSAGE = 32 << 20; // A checkpoint of 16 MiB, and the rest of its message.
const OPTIONS: grpc.ChannelOptions = {
  "grpc.max_receive_message_length": MAX_MESSAGE,
  "grpc.max_send_message_length": MAX_MESSAGE,
  // gRPC's own backoff grows to two minutes, long after a sidecar is back.
  "grpc.initial_reconnect_backoff_ms": 100,
  "grpc.max_reconnect_backoff_ms": 1000,
  // Replaces a connection that died silently under a long wait.
  "grpc.keepalive_time_ms": 30_000,
  "grpc.use_local_subchannel_pool": 1,
  "grpc.enable_channelz": 0,
};
// What grpc-js itself says when a connection or a server goes away.
const BROKEN = [
  grpc.status.UNAVAILABLE,
  grpc.status.DEADLINE_EXCEEDED,
  grpc.status.CANCELLED,
  grpc.status.UNKNOWN,
  grpc.status.INTERNAL,
];

type Rpc<In extends DescMessage, Out extends DescMessage> = DescMethod & { input: In; output: Out };

interface CallOptions {
  /** How long the gate may hold the request, on top of the timeout. */
  waitMs?: number;
  timeoutMs?: number;
  /** For work in the background, where waiting for a connection would keep the process alive. */
  once?: boolean;
}

export class Transport {
  readonly #settings: Settings;
  readonly #target: string;
  readonly #tls: grpc.ChannelCredentials | undefined;
  #client: grpc.Client | undefined;

  constructor(settings: Settings) {
    const { server, tls } = settings;
    this.#settings = settings;
    this.#target = server.replace(/^https?:\/\/(.*?)\/*$/, "$1");
    if (tls || server.startsWith("https://")) {
      this.#tls = grpc.credentials.createFromSecureContext(
        createSecureContext(tls ?? tlsFromEnvironment()),
      );
    }
  }

  /** Sends the same request until it is answered, or the wait and the timeout have passed. */
  async call<In extends DescMessage, Out extends DescMessage>(
    rpc: Rpc<In, Out>,
    request: MessageInitShape<In>,
    { waitMs = 0, timeoutMs = this.#settings.timeoutMs, once = false }: CallOptions = {},
  ): Promise<MessageShape<Out>> {
    const bytes = serialize(rpc.input, request);
    const deadline = performance.now() + waitMs + timeoutMs;
    const pause = pauses();
    let outage: Unavailable | undefined;
    for (;;) {
      try {
        // The first attempt fails at once, and so learns why there is no connection.
        const metadata = this.#metadata({ waitForReady: outage !== undefined });
        return fromBinary(rpc.output, await this.#send(rpc, bytes, metadata, deadline));
      } catch (error) {
        if (!(error instanceof Unavailable)) throw error;
        if (!outage || error.reason !== "UNAVAILABLE") outage = error;
      }
      const ms = pause();
      if (once || performance.now() + ms >= deadline) throw outage;
      await sleep(ms);
    }
  }

  /** Ends quietly when `signal` aborts. */
  async *stream<In extends DescMessage, Out extends DescMessage>(
    rpc: Rpc<In, Out>,
    request: MessageInitShape<In>,
    signal: AbortSignal | undefined,
  ): AsyncGenerator<MessageShape<Out>, void> {
    if (signal?.aborted) return;
    const bytes = serialize(rpc.input, request);
    const client = this.#connect();
    const call = client.makeServerStreamRequest(path(rpc), raw, raw, bytes, this.#metadata({}));
    const cancel = () => call.cancel();
    call.on("error", () => {}); // Cancelling emits one when the loop no longer listens.
    signal?.addEventListener("abort", cancel);
    try {
      for await (const response of call) yield fromBinary(rpc.output, response);
    } catch (failure) {
      if (!signal?.aborted) throw this.#explain(failure as grpc.ServiceError);
    } finally {
      signal?.removeEventListener("abort", cancel);
      cancel();
    }
  }

  close(): void {
    this.#client?.close();
    this.#client = undefined;
  }

  #connect(): grpc.Client {
    try {
      this.#client ??= new grpc.Client(
        this.#target,
        this.#tls ?? grpc.credentials.createInsecure(),
        // Without TLS, an `http_proxy` would read the token.
        { ...OPTIONS, "grpc.enable_http_proxy": this.#tls ? 1 : 0 },
      );
    } catch (cause) {
      const fix = "Write HOST:PORT, unix:PATH or https://HOST:PORT.";
      throw new TypeError(`${this.#settings.server} is not an address. ${fix}`, { cause });
    }
    return this.#client;
  }

  #metadata(options: grpc.MetadataOptions): grpc.Metadata {
    const metadata = new grpc.Metadata(options);
    if (this.#settings.token) metadata.set("authorization", `Bearer ${this.#settings.token}`);
    for (const [name, value] of Object.entries(headers())) metadata.set(name, value);
    return metadata;
  }

  #send(rpc: DescMethod, bytes: Buffer, metadata: grpc.Metadata, until: number): Promise<Buffer> {
    const options = { deadline: Date.now() + until - performance.now() };
    return new Promise((resolve, reject) => {
      this.#connect().makeUnaryRequest(path(rpc), raw, raw, bytes, metadata, options, (no, yes) =>
        no ? reject(this.#explain(no)) : resolve(yes as Buffer),
      );
    });
  }

  #explain({ code, details, metadata }: grpc.ServiceError): SaysoError {
    const [reason] = metadata?.get("sayso-error-reason") ?? [];
    if (reason) {
      return new (code === grpc.status.UNAVAILABLE ? Unavailable : SaysoError)(
        details,
        `${reason}`,
      );
    }
    const gate = `The gate at ${this.#settings.server}`;
    if (!BROKEN.includes(code)) {
      return new SaysoError(`${gate} refused: ${details}`, grpc.status[code] ?? "INTERNAL");
    }
    const fix = "Start it with `sayso serve`, or set SAYSO_SERVER to its address.";
    return new Unavailable(`${gate} did not answer (${details}). ${fix}`, "UNAVAILABLE");
  }
}

function serialize<In extends DescMessage>(schema: In, request: MessageInitShape<In>): Buffer {
  const bytes = toBinary(schema, create(schema, request));
  return Buffer.from(bytes.buffer, bytes.byteOffset, bytes.length);
}

function path(rpc: DescMethod): string {
  return `/${rpc.parent.typeName}/${rpc.name}`;
}

function raw(bytes: Buffer): Buffer {
  return bytes;
}
