// The client is thin: the server does the work, so that every editor gets the same features.
import * as vscode from "vscode";
import { registerCommands } from "./commands";
import { Server } from "./server";
import { registerTasks } from "./tasks";
import { registerTests } from "./tests";

let server: Server | undefined;

export function activate(context: vscode.ExtensionContext): void {
  const own = new Server(context);
  server = own;
  context.subscriptions.push(
    own,
    ...registerCommands(own),
    registerTasks(own),
    ...registerTests(own),
    vscode.workspace.onDidGrantWorkspaceTrust(() => own.restart()),
    vscode.workspace.onDidChangeConfiguration((change) => {
      if (change.affectsConfiguration("esque.server.path")) void own.restart();
    }),
  );
  void own.restart();
}

export function deactivate(): Promise<void> | undefined {
  return server?.stop();
}
