# The same on every replica. What differs between them, or is secret, comes from the environment.
issuer: ${ISSUER}
listen: ${LISTEN}
trusted_proxies: ["${PROXY_ADDRESS}"]
database: ${DATABASE_URL}

servers:
  shop:
    upstream: http://127.0.0.1:9000/mcp
