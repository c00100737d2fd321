# The address that clients and browsers use. It has no path, and is https unless it is loopback.
issuer: http://127.0.0.1:8400
listen: 127.0.0.1:8400

# Name your proxies if there are several in a row, or if others can reach `listen` too.
# trusted_proxies: [127.0.0.1]

# Shown on the sign-in and consent pages.
name: mcpweir

# Sign-in through your company's OpenID provider. Only those who fit a group are let in, and only to
# servers that name it in their own `groups`.
# sign_in:
#   admin_group: admins
#   providers:
#     corp:
#       issuer: https://id.example.com
#       client_id: mcpweir
#       client_secret: ${CLIENT_SECRET}
#       groups:
#         staff: {groups: [engineering, support]}

# Without this, the data is kept in SQLite, in .mcpweir/ beside this file.
# database: ${DATABASE_URL}

# The rules for servers behind the gateway.
policy: policy.yaml

# Announces each call that waits for approval.
# approvals:
#   webhook: ${APPROVAL_WEBHOOK}

servers:
  # Behind the gateway. Clients connect to <issuer>/mcp/shop.
  shop:
    upstream: http://127.0.0.1:9000/mcp

  # Behind the gateway, over stdio. Each user gets a process, and a lasting folder as {state}.
  # notes:
  #   command: [mcp-server-memory]
  #   env: {MEMORY_FILE_PATH: "{state}/memory.jsonl"}
  #   sandbox: true   # no network, and none of your files. The default with an issuer beyond loopback

  # A server that verifies tokens itself, with mcpweir.protect().
  # billing:
  #   resource: https://billing.example.com/mcp
  #   scopes: [billing:read, billing:write]
  #   groups:
  #     staff: [billing:read]
  #     finance: [billing:read, billing:write]
