// node oidc-provider, set up to issue the same tokens as mcpweir: ES256 JWTs for one resource.
import { generateKeyPairSync } from "node:crypto";
import Provider from "oidc-provider";

const [port, resource] = process.argv.slice(2);
const newKey = (type, options) => generateKeyPairSync(type, options).privateKey.export({ format: "jwk" });

new Provider(`http://127.0.0.1:${port}`, {
  clients: [
    {
      client_id: "bench",
      client_secret: process.env.CLIENT_SECRET,
      grant_types: ["client_credentials"],
      response_types: [],
      redirect_uris: [],
    },
  ],
  jwks: { keys: [newKey("ec", { namedCurve: "P-256" }), newKey("rsa", { modulusLength: 2048 })] },
  ttl: { ClientCredentials: 300 },
  features: {
    clientCredentials: { enabled: true },
    devInteractions: { enabled: false },
    resourceIndicators: {
      enabled: true,
      getResourceServerInfo(_context, requested) {
        if (requested !== resource) throw new Error("unknown resource");
        return { scope: "read write", accessTokenFormat: "jwt", jwt: { sign: { alg: "ES256" } } };
      },
    },
  },
}).listen(Number(port), "127.0.0.1");
