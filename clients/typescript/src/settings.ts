import { readFileSync } from "node:fs";
import type { SecureContextOptions } from "node:tls";
import { refuseUnknown } from "./errors.js";

const DAY_MS = 86_400_000;

export interface Logger {
  warn(message: string): void;
  error(message: string, cause?: unknown): void;
}

export interface GateOptions {
  /** HOST:PORT, unix:PATH or https://HOST:PORT. By default SAYSO_SERVER, else 127.0.0.1:7297. */
  server?: string | undefined;
  /** By default SAYSO_TOKEN. */
  token?: string | undefined;
  /** By default SAYSO_AGENT. */
  agent?: string | undefined;
  /** Turns TLS on, with a private `ca`, or a client `cert` and `key`. */
  tls?: SecureContextOptions | undefined;
  /** Bounds each request with its retries. By default 10 seconds. */
  timeoutMs?: number | undefined;
  /** How long after this process dies its grants go in doubt. By default 5 minutes. */
  leaseMs?: number | undefined;
  /** Hears of what has no caller to throw to. By default the console. */
  logger?: Logger | undefined;
}

export type Settings = Readonly<ReturnType<typeof settingsOf>>;

export function settingsOf(options: GateOptions) {
  if (typeof options !== "object") throw new TypeError('Write new Gate({ server: "HOST:PORT" }).');
  const {
    server,
    token = process.env.SAYSO_TOKEN ?? "",
    agent = process.env.SAYSO_AGENT ?? "",
    tls,
    timeoutMs = 10_000,
    leaseMs = 300_000,
    logger = console as Logger,
    ...rest
  } = options;
  refuseUnknown(rest);
  if (![timeoutMs, leaseMs].every((ms) => Number.isFinite(ms) && ms > 0 && ms <= DAY_MS)) {
    throw new RangeError("timeoutMs and leaseMs are milliseconds above 0, and at most a day.");
  }
  if (!/^[ -~]*$/.test(token.trim())) {
    throw new TypeError("The token is malformed. Use one that `sayso identity add` printed.");
  }
  const address = (server || process.env.SAYSO_SERVER || "127.0.0.1:7297").trim();
  return { server: address, token: token.trim(), agent, tls, timeoutMs, leaseMs, logger };
}

export function tlsFromEnvironment(): SecureContextOptions {
  const read = (path: string | undefined) => (path ? readFileSync(path) : undefined);
  const { SAYSO_SERVER_CA, SAYSO_CLIENT_CERT, SAYSO_CLIENT_KEY } = process.env;
  return { ca: read(SAYSO_SERVER_CA), cert: read(SAYSO_CLIENT_CERT), key: read(SAYSO_CLIENT_KEY) };
}
