name: mcpweir
description: Fuzz an MCP server or audit a fleet, and write a SARIF report.
inputs:
  command:
    description: "`fuzz` or `audit`."
    required: true
  arguments:
    description: Further arguments, with the quoting of a shell but none of its expansions. For fuzz, end with `-- COMMAND`.
    default: ""
  report:
    description: The SARIF file to write.
    default: mcpweir.sarif
runs:
  using: composite
  steps:
    - name: Install mcpweir
      shell: bash
      # Apart from the server's own packages. It needs Python 3.11 to 3.14 as python3.
      run: |
        [ -x "$RUNNER_TEMP/mcpweir/bin/mcpweir" ] && exit
        python3 -m venv "$RUNNER_TEMP/mcpweir"
        "$RUNNER_TEMP/mcpweir/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
    - name: Run mcpweir
      shell: bash
      env:
        COMMAND: ${{ inputs.command }}
        ARGUMENTS: ${{ inputs.arguments }}
        REPORT: ${{ inputs.report }}
      run: |
        case "$COMMAND" in
          fuzz) words=(fuzz --yes) ;;
          audit) words=(audit) ;;
          *) echo "::error::The command must be fuzz or audit." && exit 2 ;;
        esac
        run='import os, shlex, sys; os.execv(sys.argv[1], sys.argv[1:] + shlex.split(os.environ["ARGUMENTS"]))'
        python3 -c "$run" "$RUNNER_TEMP/mcpweir/bin/mcpweir" "${words[@]}" --format=sarif --output="$REPORT"
