// The official TypeScript client as a machine with a DPoP key. Calls a tool, and prints the token's type.
import { Client, ClientCredentialsProvider, DpopSession, StreamableHTTPClientTransport } from "@modelcontextprotocol/client";

const [url, clientId, clientSecret] = process.argv.slice(2);
const session = await DpopSession.create();
const authProvider = new ClientCredentialsProvider({ clientId, clientSecret });
authProvider.dpop = () => session;

const client = new Client({ name: "test", version: "1" }, { versionNegotiation: { mode: "auto" } });
await client.connect(new StreamableHTTPClientTransport(new URL(url), { authProvider }));
const result = await client.callTool({ name: "create_cart", arguments: {} });
console.log(JSON.stringify({ type: (await authProvider.tokens()).token_type, ...result }));
await client.close();
