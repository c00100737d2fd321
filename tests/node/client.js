// The official TypeScript client. Prints the authorization URL, reads the callback URL, then calls a tool.
import { once } from "node:events";
import { createInterface } from "node:readline";
import { Client, StreamableHTTPClientTransport, UnauthorizedError } from "@modelcontextprotocol/client";

const redirectUrl = "http://127.0.0.1/callback";
const saved = {};
const authProvider = {
  redirectUrl,
  clientMetadataUrl: process.argv[3],
  clientMetadata: { client_name: "TypeScript client", redirect_uris: [redirectUrl] },
  redirectToAuthorization: (url) => console.log(url.href),
};
for (const name of ["clientInformation", "tokens", "codeVerifier", "discoveryState"]) {
  authProvider[name] = () => saved[name];
  authProvider[`save${name[0].toUpperCase()}${name.slice(1)}`] = (value) => void (saved[name] = value);
}

const newTransport = () => new StreamableHTTPClientTransport(new URL(process.argv[2]), { authProvider });
const newClient = () => new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });

const first = newTransport();
try {
  await newClient().connect(first);
  throw new Error("connected without signing in");
} catch (error) {
  if (!(error instanceof UnauthorizedError)) throw error;
}
const [callback] = await once(createInterface({ input: process.stdin }), "line");
await first.finishAuth(new URL(callback).searchParams);

const client = newClient();
await client.connect(newTransport());
console.log(JSON.stringify(await client.callTool({ name: "create_cart", arguments: {} })));
await client.close();
