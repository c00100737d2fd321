// node oidc-provider with its own sign-in pages. A test steers it by posting to /control.
import { createServer } from "node:http";
import { json } from "node:stream/consumers";
import Provider from "oidc-provider";

const [port, privateJwk] = process.argv.slice(2);
const state = { people: {}, failing: [], lifetime: 3600, refreshes: [] };

const provider = new Provider(`http://127.0.0.1:${port}`, {
  jwks: { keys: [JSON.parse(privateJwk)] },
  cookies: { keys: ["for tests"] },
  scopes: ["openid", "offline_access", "calendar"],
  claims: { openid: ["sub"], email: ["email", "email_verified"], profile: ["preferred_username", "groups"] },
  findAccount: (_, id) =>
    state.people[id] ? { accountId: id, claims: () => ({ sub: id, ...state.people[id] }) } : undefined,
  features: {
    registration: { enabled: true },
    revocation: { enabled: true },
    introspection: { enabled: true },
    backchannelLogout: { enabled: true },
  },
  rotateRefreshToken: true, // and a token that comes twice ends its grant
  ttl: { AccessToken: () => state.lifetime },
  fetch: (url, options) => fetch(url, { ...options, dispatcher: undefined }), // it refuses loopback otherwise
});
provider.on("grant.success", (context) => {
  if (context.oidc.params.grant_type === "refresh_token") state.refreshes.push(context.oidc.client.clientId);
  state.refreshToken = context.body.refresh_token;
  state.sid = context.oidc.entities.AuthorizationCode?.sid ?? state.sid;
});

const serve = provider.callback();
createServer(async (request, response) => {
  if (request.url === "/control") {
    const { people, ...changes } = await json(request);
    Object.assign(state.people, people);
    response.end(JSON.stringify(Object.assign(state, changes)));
  } else if (state.failing.includes(request.url)) {
    response.writeHead(503).end();
  } else {
    serve(request, response);
  }
}).listen(port, "127.0.0.1");
