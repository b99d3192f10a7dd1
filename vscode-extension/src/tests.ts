// Tests, derivatives and custom rules in the Test Explorer.
import * as path from "node:path";
import * as vscode from "vscode";
import type { Range } from "vscode-languageclient/node";
import type { Server } from "./server";

interface Listed {
  name: string;
  kind: string;
  range: Range;
}

interface Result {
  name: string;
  status: "passed" | "failed" | "inconclusive" | "skipped";
  message: string;
  seconds: number;
}

const FILES = "**/*.esq";
const NOT_OURS = "**/{.*,venv,node_modules}/**";
const TYPING_PAUSE_MS = 500;

export function registerTests(server: Server): vscode.Disposable[] {
  const tree = vscode.tests.createTestController("esque", "esque");
  const timers = new Map<string, NodeJS.Timeout>();
  let listsWorkspace = false;

  async function list(uri: vscode.Uri): Promise<void> {
    const client = await server.running().catch(() => undefined);
    if (!client) return;
    const id = uri.toString();
    const found = await client.sendRequest<Listed[]>("esque/tests", { textDocument: { uri: id } });
    if (!found.length) return tree.items.delete(id);
    const file = tree.items.get(id) ?? tree.createTestItem(id, path.basename(uri.path), uri);
    tree.items.add(file);
    file.children.replace(
      found.map(({ name, kind, range }) => {
        const item = file.children.get(name) ?? tree.createTestItem(name, name, uri);
        item.description = kind;
        item.range = client.protocol2CodeConverter.asRange(range);
        return item;
      }),
    );
  }

  function listSoon({ uri, languageId }: vscode.TextDocument): void {
    if (languageId !== "esque" || uri.scheme !== "file") return;
    clearTimeout(timers.get(uri.path));
    timers.set(
      uri.path,
      setTimeout(() => list(uri), TYPING_PAUSE_MS),
    );
  }

  async function listWorkspace(): Promise<void> {
    listsWorkspace = true;
    for (const uri of await vscode.workspace.findFiles(FILES, NOT_OURS)) await list(uri);
  }

  async function run(request: vscode.TestRunRequest, cancel: vscode.CancellationToken) {
    if (!request.include) await listWorkspace();
    const session = tree.createTestRun(request);
    const isWanted = (item: vscode.TestItem) => !request.exclude?.includes(item);
    const items = (request.include ?? itemsOf(tree.items))
      .filter(isWanted)
      .flatMap((item) => (item.parent ? [item] : itemsOf(item.children).filter(isWanted)));
    for (const item of items) session.enqueued(item);
    for (const item of items) {
      if (cancel.isCancellationRequested) break;
      session.started(item);
      try {
        const args = [item.uri?.toString(), item.id, { quiet: true }];
        report(session, item, await server.execute<Result[] | null>("test", args, cancel));
      } catch (error) {
        if (cancel.isCancellationRequested) break;
        session.errored(item, new vscode.TestMessage(String(error)));
      }
    }
    session.end();
  }

  tree.resolveHandler = listWorkspace;
  tree.refreshHandler = listWorkspace;
  tree.createRunProfile("Run", vscode.TestRunProfileKind.Run, run, true);
  const watcher = vscode.workspace.createFileSystemWatcher(FILES);
  const onDisk = (uri: vscode.Uri) => (listsWorkspace ? list(uri) : undefined);
  return [
    tree,
    watcher,
    watcher.onDidCreate(onDisk),
    watcher.onDidChange(onDisk),
    watcher.onDidDelete((uri) => tree.items.delete(uri.toString())),
    vscode.workspace.onDidOpenTextDocument(listSoon),
    vscode.workspace.onDidChangeTextDocument(({ document }) => listSoon(document)),
    server.onDidStart(() => vscode.workspace.textDocuments.forEach(listSoon)),
  ];
}

function itemsOf(collection: vscode.TestItemCollection): vscode.TestItem[] {
  return [...collection].map(([, item]) => item);
}

/** Stacked gradients give several results for one declaration. */
function report(session: vscode.TestRun, item: vscode.TestItem, results: Result[] | null): void {
  const all = results ?? [];
  const milliseconds = 1000 * all.reduce((total, result) => total + result.seconds, 0);
  // Why a check cannot decide, or what it left out, has no other place in the Test Explorer.
  for (const { name, status, message } of all) {
    if (status === "failed" || !message) continue;
    const text = `${name} ${status}: ${message}\n`;
    session.appendOutput(text.replaceAll("\n", "\r\n"), undefined, item);
  }
  const statuses = new Set(all.map((result) => result.status));
  const failed = all.filter((result) => result.status === "failed");
  if (failed.length) {
    const messages = failed.map(({ name, message }) => {
      const shown = new vscode.TestMessage(`${name}: ${message}`);
      shown.location = item.uri && item.range && new vscode.Location(item.uri, item.range);
      return shown;
    });
    session.failed(item, messages, milliseconds);
  } else if (statuses.has("passed") && !statuses.has("inconclusive")) {
    session.passed(item, milliseconds);
  } else {
    session.skipped(item);
  }
}
