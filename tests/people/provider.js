// The cases' OpenID provider, with TLS since opkssh insists. Whoever signs in as NAME is NAME@uni.example.

import { readFileSync } from "node:fs";

import { provide } from "../portal/provider.js";

await provide(
  9443,
  [
    {
      client_id: "rota",
      client_secret: "not so secret",
      redirect_uris: ["http://127.0.0.1:8740/signin/oidc"],
    },
    {
      client_id: "ssh",
      token_endpoint_auth_method: "none",
      redirect_uris: ["http://localhost:3000/login-callback"],
    },
  ],
  {
    tls: { cert: readFileSync("cert.pem"), key: readFileSync("key.pem") },
    // The file lets a case have a token run out.
    ttl: {
      IdToken: (_, __, { clientId }) => (clientId === "ssh" ? Number(readFileSync("token-seconds")) : 600),
    },
  },
);
