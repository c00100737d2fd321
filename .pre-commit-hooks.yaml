- id: mcpweir-scan
  name: mcpweir scan
  description: Check MCP client configs and Python server source.
  language: python
  entry: mcpweir scan
  # The whole folder, since an argument can reach its sink through a file that has not changed.
  args: [.]
  pass_filenames: false
  files: \.(py|jsonc?|toml|ya?ml|code-workspace)$
