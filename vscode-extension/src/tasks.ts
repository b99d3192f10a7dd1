// Tasks that run the `esque` command which lies beside the server.
import * as path from "node:path";
import * as vscode from "vscode";
import { canRun, executable } from "./locate";
import type { Server } from "./server";

interface Definition extends vscode.TaskDefinition {
  command: string;
  args?: string[];
}

const DEFAULTS: Record<string, { args: string[]; group?: vscode.TaskGroup }> = {
  check: { args: ["."], group: vscode.TaskGroup.Build },
  build: { args: ["${file}"], group: vscode.TaskGroup.Build },
  run: { args: ["${file}"] },
  test: { args: ["."], group: vscode.TaskGroup.Test },
};

export function registerTasks(server: Server): vscode.Disposable {
  function task(definition: Definition, scope: vscode.WorkspaceFolder | vscode.TaskScope) {
    const { command } = definition;
    const beside = server.command && path.join(path.dirname(server.command), executable("esque"));
    const execution = new vscode.ProcessExecution(beside && canRun(beside) ? beside : "esque", [
      command,
      ...(definition.args ?? DEFAULTS[command]?.args ?? []),
    ]);
    const made = new vscode.Task(definition, scope, command, "esque", execution, "$esque");
    made.group = DEFAULTS[command]?.group;
    return made;
  }

  return vscode.tasks.registerTaskProvider("esque", {
    provideTasks: () =>
      (vscode.workspace.workspaceFolders ?? []).flatMap((folder) =>
        Object.keys(DEFAULTS).map((command) => task({ type: "esque", command }, folder)),
      ),
    resolveTask: ({ definition, scope }) =>
      task(definition as Definition, scope ?? vscode.TaskScope.Workspace),
  });
}
