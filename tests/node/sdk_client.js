// An official TypeScript client of either major version. Usage: sdk_client.js MAJOR URL CALLS
const [major, url, calls] = process.argv.slice(2);
const { Client } = await import(
  major === "1" ? "@modelcontextprotocol/sdk/client/index.js" : "@modelcontextprotocol/client"
);
const { StreamableHTTPClientTransport } = await import(
  major === "1" ? "@modelcontextprotocol/sdk/client/streamableHttp.js" : "@modelcontextprotocol/client"
);
const elicit =
  major === "1" ? (await import("@modelcontextprotocol/sdk/types.js")).ElicitRequestSchema : "elicitation/create";

const seen = { questions: 0, results: [] };
const options = { capabilities: { elicitation: {} }, versionNegotiation: { mode: "auto" } };
const client = new Client({ name: "test", version: "1" }, options);
client.setRequestHandler(elicit, async () => (seen.questions++, { action: "accept", content: { approve: true } }));
const requestInit = { headers: { Authorization: `Bearer ${process.env.TOKEN}` } };
await client.connect(new StreamableHTTPClientTransport(new URL(url), { requestInit }));
seen.tools = (await client.listTools()).tools.map((tool) => tool.name);
for (const [name, values] of JSON.parse(calls)) {
  seen.results.push(await client.callTool({ name, arguments: values }));
}
console.log(JSON.stringify(seen));
await client.close();
