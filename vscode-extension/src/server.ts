// The server's life: finding, starting and restarting it, and showing how it is.
import * as path from "node:path";
import * as vscode from "vscode";
import { ExecuteCommandRequest, LanguageClient, State } from "vscode-languageclient/node";
import { BundledServer } from "./bundled";
import { findServer } from "./locate";
import { VIEW_SCHEME, viewMiddleware } from "./views";

export class Server implements vscode.Disposable {
  readonly log = vscode.window.createOutputChannel("esque", { log: true });
  /** The `esque-lsp` in use. */
  command: string | undefined;

  private readonly output = vscode.window.createOutputChannel("esque run");
  private readonly status = vscode.window.createStatusBarItem(vscode.StatusBarAlignment.Left);
  private readonly started = new vscode.EventEmitter<void>();
  readonly onDidStart = this.started.event;
  private readonly bundled: BundledServer;
  private client: LanguageClient | undefined;
  private lastRestart = Promise.resolve();

  constructor(private readonly context: vscode.ExtensionContext) {
    this.bundled = new BundledServer(context, this.log);
    this.status.name = "esque server";
    this.status.show();
  }

  /** Restarts take turns, so that two servers never run at once. */
  restart(): Promise<void> {
    this.lastRestart = this.lastRestart.then(() => this.stop()).then(() => this.start());
    return this.lastRestart;
  }

  async stop(): Promise<void> {
    const client = this.client;
    this.client = undefined;
    if (client?.isRunning()) await client.dispose().catch((error) => this.log.warn(String(error)));
  }

  async running(): Promise<LanguageClient> {
    await this.lastRestart;
    if (!this.client?.isRunning()) throw new Error("The esque server is not running.");
    return this.client;
  }

  async execute<T>(name: string, args: unknown[], cancel?: vscode.CancellationToken): Promise<T> {
    const params = { command: `esque.server.${name}`, arguments: args };
    return (await this.running()).sendRequest(ExecuteCommandRequest.type, params, cancel);
  }

  async install(): Promise<void> {
    const title = "Installing the esque server";
    const location = vscode.ProgressLocation.Notification;
    await this.stop();
    await vscode.window.withProgress({ title, location, cancellable: true }, (_, cancel) =>
      this.bundled.install(cancel).catch((error) => {
        if (!cancel.isCancellationRequested) void this.fail("could not be installed", error);
      }),
    );
    await this.restart();
  }

  dispose(): void {
    vscode.Disposable.from(this.status, this.started, this.output, this.log).dispose();
  }

  private async start(): Promise<void> {
    this.command = (await findServer()) ?? this.bundled.find();
    if (!this.command) {
      this.show("warning", "No server was found. Click to install one.", "esque.installServer");
      void this.offerInstall();
      return;
    }
    this.log.info(`Starting ${this.command}`);
    this.client = this.newClient(this.command);
    await this.client.start().catch((error) => void this.fail("did not start", error));
  }

  private newClient(command: string): LanguageClient {
    const isTrusted = vscode.workspace.isTrusted;
    const options = isTrusted ? {} : { cwd: path.dirname(this.context.extensionPath) };
    const client = new LanguageClient(
      "esque",
      "esque",
      { command, args: ["--stdio"], options },
      {
        documentSelector: [
          { language: "esque", scheme: "file" },
          { language: "esque", scheme: "untitled" },
          { scheme: VIEW_SCHEME },
        ],
        outputChannel: this.log,
        initializationOptions: { trusted: isTrusted, showsOutput: true, hasGrammar: true },
        synchronize: { configurationSection: "esque" },
        middleware: viewMiddleware,
      },
    );
    client.onNotification("esque/output", ({ text, isFirst }) => {
      if (isFirst) {
        this.output.clear();
        this.output.show(true);
      }
      this.output.append(text);
    });
    client.onDidChangeState(({ newState }) => this.showState(newState, client));
    return client;
  }

  private showState(state: State, client: LanguageClient): void {
    if (state === State.Running) {
      const version = client.initializeResult?.serverInfo?.version ?? "";
      this.show("check", `${this.command} ${version}`, "esque.showLog");
      this.started.fire();
    } else if (state === State.Starting) {
      this.show("sync~spin", "The server is starting.", "esque.showLog");
    } else {
      this.show("error", "The server has stopped. Click to restart it.", "esque.restartServer");
    }
  }

  private show(icon: string, tooltip: string, command: string): void {
    Object.assign(this.status, { text: `$(${icon}) esque`, tooltip, command });
  }

  private async offerInstall(): Promise<void> {
    const choice = await vscode.window.showInformationMessage(
      "No esque server was found. Install the bundled one into a private Python environment?",
      "Install",
      "Set Path",
    );
    if (choice === "Install") await this.install();
    if (choice === "Set Path") {
      await vscode.commands.executeCommand("workbench.action.openSettings", "esque.server.path");
    }
  }

  private async fail(what: string, error: unknown): Promise<void> {
    const reason = error instanceof Error ? error.message : String(error);
    this.log.error(reason);
    const message = `The esque server ${what}: ${reason.trim().split("\n").at(-1)}`;
    if (await vscode.window.showErrorMessage(message, "Show Log")) this.log.show();
  }
}
