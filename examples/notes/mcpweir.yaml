issuer: http://127.0.0.1:8400
servers:
  notes:
    resource: http://127.0.0.1:9100/mcp
    scopes:
      notes:read: Read your notes
      notes:write: Add notes
    groups:
      readers: [notes:read]
      writers: [notes:read, notes:write]
