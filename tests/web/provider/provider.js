// `node provider.js PORT REDIRECT_URI`: an OpenID Connect provider on loopback, with a new key.
// It prints its address, and stops when its standard input closes.
// Whoever signs in types the claims that they want to have, as JSON.

import { generateKeyPairSync, randomUUID } from "node:crypto";
import { once } from "node:events";
import { createServer } from "node:http";
import { text } from "node:stream/consumers";
import Provider from "oidc-provider";

const [port, redirectUri] = process.argv.slice(2);
const server = createServer().listen(port, "127.0.0.1");
await once(server, "listening");
const issuer = `http://localhost:${server.address().port}`;

const API = "urn:sayso";
const people = new Map();
const { privateKey } = generateKeyPairSync("rsa", { modulusLength: 2048 });

const provider = new Provider(issuer, {
  clients: ["sayso", "another-application"].map((name) => ({
    client_id: name,
    client_secret: "only-for-tests",
    redirect_uris: [redirectUri],
  })),
  jwks: { keys: [privateKey.export({ format: "jwk" })] },
  cookies: { keys: [randomUUID()] },
  pkce: { required: () => true },
  claims: { email: ["email", "email_verified"], profile: ["groups"] },
  findAccount: (_, sub) => ({ accountId: sub, claims: () => ({ sub, ...people.get(sub) }) }),
  extraTokenClaims: (_, token) => people.get(token.accountId),
  ttl: {
    AccessToken: (_, token) => people.get(token.accountId).good_for ?? 3600,
    ...{ Grant: 3600, IdToken: 3600, Interaction: 3600, Session: 3600 },
  },
  features: {
    devInteractions: { enabled: false },
    resourceIndicators: {
      defaultResource: () => API,
      useGrantedResource: () => true,
      getResourceServerInfo: (_, __, client) => ({
        scope: "",
        audience: client.clientId,
        accessTokenFormat: "jwt",
      }),
    },
  },
});

async function signIn(request, response) {
  if (request.method === "GET") {
    response.setHeader("content-type", "text/html");
    return response.end('<form method="post"><input name="claims" aria-label="Claims"></form>');
  }
  const accountId = randomUUID();
  people.set(accountId, JSON.parse(new URLSearchParams(await text(request)).get("claims")));
  const { params } = await provider.interactionDetails(request, response);
  const grant = new provider.Grant({ accountId, clientId: params.client_id });
  grant.addOIDCScope(params.scope);
  const result = { login: { accountId }, consent: { grantId: await grant.save() } };
  await provider.interactionFinished(request, response, result);
}

const protocol = provider.callback();
server.on("request", (request, response) =>
  (request.url.startsWith("/interaction/") ? signIn : protocol)(request, response),
);
process.stdin.on("end", process.exit).resume();
console.log(issuer);
