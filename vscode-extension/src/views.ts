// Opens gradients and other views beside their source.
import * as vscode from "vscode";
import type { Middleware } from "vscode-languageclient/node";

export const VIEW_SCHEME = "esque-grad";
export const OPEN_VIEW = "esque.openView";

const LINK = new RegExp(`\\]\\((${VIEW_SCHEME}:[^)\\s]*)\\)`, "g");

/** Views share one column, and the source keeps the cursor. */
export async function openView(uri: string, selection?: vscode.Range): Promise<void> {
  const { activeTextEditor: source, tabGroups, visibleTextEditors } = vscode.window;
  const shown = visibleTextEditors.find((editor) => editor.document.uri.scheme === VIEW_SCHEME);
  const isNewColumn = !shown && tabGroups.all.length === 1;
  await vscode.window.showTextDocument(vscode.Uri.parse(uri), {
    viewColumn: shown?.viewColumn ?? vscode.ViewColumn.Beside,
    preserveFocus: !isNewColumn,
    preview: false,
    selection,
  });
  if (isNewColumn) {
    // Locked, so that Go to Definition goes to the source's column instead of covering the view.
    await vscode.commands.executeCommand("workbench.action.lockEditorGroup");
    if (source) await vscode.window.showTextDocument(source.document, source.viewColumn);
  }
}

/** A plain link would open its view on top of the source. */
function withCommandLinks(markdown: vscode.MarkdownString): void {
  markdown.value = markdown.value.replace(
    LINK,
    (_, uri) => `](command:${OPEN_VIEW}?${encodeURIComponent(JSON.stringify([uri]))})`,
  );
  markdown.isTrusted = { enabledCommands: [OPEN_VIEW] };
}

export const viewMiddleware: Middleware = {
  async provideHover(document, position, cancel, next) {
    const hover = await next(document, position, cancel);
    for (const part of hover?.contents ?? []) {
      if (part instanceof vscode.MarkdownString) withCommandLinks(part);
    }
    return hover;
  },
  window: {
    async showDocument(params, cancel, next) {
      if (!params.uri.startsWith(`${VIEW_SCHEME}:`)) {
        const result = await next(params, cancel);
        return "success" in result ? result : { success: false };
      }
      const { start, end } = params.selection ?? {};
      const range =
        start && end && new vscode.Range(start.line, start.character, end.line, end.character);
      await openView(params.uri, range);
      return { success: true };
    },
  },
};
