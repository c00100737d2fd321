# A GitHub Actions workflow for a server's own repository. Copy it to .github/workflows/, and replace
# OWNER/mcpweir@COMMIT with where you get mcpweir from.
name: mcpweir
on: [pull_request, push]
permissions:
  contents: read
  security-events: write
jobs:
  fuzz:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: { python-version: "3.12" }
      - run: pip install .
      - uses: actions/cache/restore@v4
        with: { path: corpus, key: "corpus-${{ github.run_id }}", restore-keys: corpus- }
      - uses: OWNER/mcpweir@COMMIT
        with:
          command: fuzz
          arguments: --max-time 120 --corpus corpus -- python server.py
      - uses: actions/cache/save@v4
        if: always()
        with: { path: corpus, key: "corpus-${{ github.run_id }}" }
      - uses: github/codeql-action/upload-sarif@v3
        if: always()
        with: { sarif_file: mcpweir.sarif }
