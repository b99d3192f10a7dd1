// Installs the wheel that the extension carries into an environment of its own.
import { execFile } from "node:child_process";
import { existsSync, mkdirSync, readdirSync, rmSync, writeFileSync } from "node:fs";
import * as path from "node:path";
import { promisify } from "node:util";
import type * as vscode from "vscode";
import { canRun, configured, inEnvironment, onPath } from "./locate";

const PYTHONS = ["python3", "python", "python3.14", "python3.13", "python3.12", "python3.11", "py"];
const IS_RECENT = "import sys; sys.exit(sys.version_info < (3, 11))";

export class BundledServer {
  private readonly storage: string;
  private readonly environment: string;
  // Written last, so that an interrupted installation is never taken for a finished one.
  private readonly receipt: string;

  constructor(
    private readonly context: vscode.ExtensionContext,
    private readonly log: vscode.LogOutputChannel,
  ) {
    this.storage = context.globalStorageUri.fsPath;
    this.environment = path.join(this.storage, `server-${context.extension.packageJSON.version}`);
    this.receipt = path.join(this.environment, "installed");
  }

  /** The server, if this version has been installed. */
  find(): string | undefined {
    const command = inEnvironment(this.environment, "esque-lsp");
    return existsSync(this.receipt) && canRun(command) ? command : undefined;
  }

  async install(cancel: vscode.CancellationToken): Promise<void> {
    const abort = new AbortController();
    cancel.onCancellationRequested(() => abort.abort());
    mkdirSync(this.storage, { recursive: true });
    // Away from the workspace, where `-m pip` could find a `pip.py`.
    const options = { cwd: this.storage, signal: abort.signal };
    const run = async (command: string, ...args: string[]) => {
      this.log.info([command, ...args].join(" "));
      this.log.info((await promisify(execFile)(command, args, options)).stdout);
    };
    const python = await findPython((command) => run(command, "-c", IS_RECENT));
    rmSync(this.environment, { recursive: true, force: true });
    await run(python, "-m", "venv", this.environment);
    await run(inEnvironment(this.environment, "python"), "-m", "pip", "install", this.wheel());
    writeFileSync(this.receipt, "");
  }

  private wheel(): string {
    const folder = this.context.asAbsolutePath("dist/wheel");
    const name = readdirSync(folder).find((file) => file.endsWith(".whl"));
    if (!name) throw new Error("this build of the extension carries no wheel");
    return path.join(folder, name);
  }
}

async function findPython(probe: (command: string) => Promise<void>): Promise<string> {
  const chosen = configured("server.python");
  for (const command of chosen ? [chosen] : PYTHONS.flatMap((name) => onPath(name) ?? [])) {
    if (
      await probe(command).then(
        () => true,
        () => false,
      )
    )
      return command;
  }
  throw new Error("it needs Python 3.11 or later: install one, or set esque.server.python");
}
