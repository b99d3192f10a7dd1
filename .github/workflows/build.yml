name: Build

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

jobs:
  package:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/setup-node@v4
        with:
          node-version: 22
      - name: Build the wheel and the sdist
        run: python -m pip install build && python -m build
      - name: Build the VS Code extension
        run: npm ci && npm run package
        working-directory: vscode-extension
      - uses: actions/upload-artifact@v4
        with:
          name: esque
          path: |
            dist/*
            vscode-extension/*.vsix
          if-no-files-found: error
