import * as vscode from "vscode";
import type { Server } from "./server";
import { OPEN_VIEW, openView } from "./views";

// Each is a server command that takes the cursor's document and position, then these arguments.
const AT_CURSOR: Record<string, [string, ...string[]]> = {
  "esque.showGradient": ["showView", "gradient"],
  "esque.showCeir": ["showView", "ceir"],
  "esque.showOptimizedCeir": ["showView", "optimized"],
  "esque.showLlvm": ["showView", "llvm"],
  "esque.showAssembly": ["showView", "assembly"],
  "esque.revealAdjoint": ["revealAdjoint"],
  "esque.checkGradient": ["test"],
  "esque.runMain": ["run"],
};

export function registerCommands(server: Server): vscode.Disposable[] {
  const { registerCommand } = vscode.commands;
  const atCursor = Object.entries(AT_CURSOR).map(([id, [name, ...rest]]) =>
    registerCommand(id, async () => {
      const editor = vscode.window.activeTextEditor;
      if (!editor) return;
      const { line, character } = editor.selection.active;
      await server.execute(name, [editor.document.uri.toString(), { line, character }, ...rest]);
    }),
  );
  return [
    ...atCursor,
    registerCommand(OPEN_VIEW, (uri: string) => openView(uri)),
    registerCommand("esque.restartServer", () => server.restart()),
    registerCommand("esque.installServer", () => server.install()),
    registerCommand("esque.showLog", () => server.log.show()),
  ];
}
