// A TypeScript SDK client that makes the calls on its standard input, one JSON object a line.
// Usage: node client.mjs session|stateless URL, or a command in place of the URL.
import { createInterface } from "node:readline";

const [era, command, ...args] = process.argv.slice(2);
const modules =
  era === "stateless"
    ? ["client", "client/stdio"]
    : ["sdk/client/index.js", "sdk/client/stdio.js", "sdk/client/streamableHttp.js"];
const sdk = Object.assign(
  {},
  ...(await Promise.all(modules.map((name) => import(`@modelcontextprotocol/${name}`)))),
);

const options = era === "stateless" ? { versionNegotiation: { mode: { pin: "2026-07-28" } } } : {};
const client = new sdk.Client({ name: "test", version: "1" }, options);
await client.connect(
  command.startsWith("http:")
    ? new sdk.StreamableHTTPClientTransport(new URL(command))
    : new sdk.StdioClientTransport({ command, args, env: process.env }),
);
await client.listTools(); // From here on it checks results against the tools' output schemas.
for await (const line of createInterface({ input: process.stdin })) {
  console.log(JSON.stringify(await client.callTool(JSON.parse(line))));
}
await client.close();
