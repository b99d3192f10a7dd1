// Finds the language server.
import { accessSync, constants, statSync } from "node:fs";
import { homedir } from "node:os";
import * as path from "node:path";
import * as vscode from "vscode";

const isWindows = process.platform === "win32";

/** A program of a Python environment. */
export function inEnvironment(environment: string, name: string): string {
  return path.join(environment, isWindows ? "Scripts" : "bin", executable(name));
}

export function executable(name: string): string {
  return isWindows && !path.extname(name) ? `${name}.exe` : name;
}

export function canRun(file: string): boolean {
  try {
    accessSync(file, constants.X_OK);
    return statSync(file).isFile();
  } catch {
    return false;
  }
}

/** Relative entries are passed over, as they would lead into the workspace. */
export function onPath(name: string): string | undefined {
  const folders = (process.env.PATH ?? "").split(path.delimiter).filter((f) => path.isAbsolute(f));
  return folders.map((folder) => path.join(folder, executable(name))).find(canRun);
}

/** The program that a setting names: a command, or a path from `~` or the workspace. */
export function configured(setting: string): string | undefined {
  const written = vscode.workspace.getConfiguration("esque").get<string>(setting)?.trim();
  if (!written) return undefined;
  // A user's own `.venv/bin/esque-lsp` would otherwise run whatever an untrusted folder put there.
  const root = workspaceRoots()[0] ?? homedir();
  const expanded = written
    .replace(/^~(?=[/\\])/, () => homedir())
    .replace("${workspaceFolder}", () => root);
  return /[/\\]/.test(expanded) ? path.resolve(root, expanded) : (onPath(expanded) ?? expanded);
}

/** The setting, the workspace's environment, or `PATH`. */
export async function findServer(): Promise<string | undefined> {
  const chosen = configured("server.path");
  if (chosen) return chosen;
  const environments = [
    ...(await selectedEnvironments()),
    ...workspaceRoots().flatMap((root) => [".venv", "venv"].map((name) => path.join(root, name))),
  ];
  const own = environments.map((environment) => inEnvironment(environment, "esque-lsp"));
  return own.find(canRun) ?? onPath("esque-lsp");
}

function workspaceRoots(): string[] {
  const folders = vscode.workspace.isTrusted ? vscode.workspace.workspaceFolders : undefined;
  return (folders ?? []).map((folder) => folder.uri.fsPath);
}

interface PythonExtension {
  environments?: { getActiveEnvironmentPath(): { path: string } };
}

/** The one that is selected in the Python extension, whose path may be that of its interpreter. */
async function selectedEnvironments(): Promise<string[]> {
  const python = vscode.extensions.getExtension<PythonExtension>("ms-python.python");
  if (!python || !vscode.workspace.isTrusted) return [];
  const api = await python.activate().then(undefined, () => undefined);
  const selected = api?.environments?.getActiveEnvironmentPath().path;
  if (!selected || !path.isAbsolute(selected)) return [];
  return [selected, path.dirname(selected), path.dirname(path.dirname(selected))];
}
