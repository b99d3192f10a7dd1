// Uses the extension as a person would: node vscode.mjs CHROMIUM URL SCREENSHOT_FOLDER
import { renameSync } from "node:fs";
import { createRequire } from "node:module";

const require = createRequire(new URL("../../vscode-extension/", import.meta.url));
const { chromium } = require("playwright-core");
const [executablePath, url, pictures] = process.argv.slice(2);
const folder = new URL(url).searchParams.get("folder");

const browser = await chromium.launch({
  executablePath,
  args: ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
});
const page = await browser.newPage({ viewport: { width: 1280, height: 560 } });
const { keyboard, mouse } = page;
page.setDefaultTimeout(30_000);

const source = page.locator('.editor-instance .monaco-editor[data-uri$="/model.esq"]');
const gradient = page.locator('.editor-instance .monaco-editor[data-uri$=".grad.esq"]');
const hover = page.locator(".monaco-hover:visible");
const status = page.locator('.statusbar-item[id^="esque-lang."]');
const line = (editor, text) => editor.locator(".view-line", { hasText: text }).first();
const see = (selector, text) => page.locator(selector, { hasText: text }).first().waitFor();

/** Puts the mouse on the first character of some text. */
async function pointAt(editor, lineText, text) {
  await line(editor, lineText).waitFor();
  const { x, y } = await line(editor, lineText).evaluate((element, text) => {
    let offset = element.textContent.replaceAll("\u00a0", " ").indexOf(text);
    const nodes = document.createTreeWalker(element, NodeFilter.SHOW_TEXT);
    while (offset >= nodes.nextNode().length) offset -= nodes.currentNode.length;
    const range = document.createRange();
    range.setStart(nodes.currentNode, offset);
    range.setEnd(nodes.currentNode, offset + 1);
    const box = range.getBoundingClientRect();
    return { x: box.x + 2, y: box.y + box.height / 2 };
  }, text);
  await mouse.move(x + 30, y);
  await mouse.move(x, y, { steps: 4 });
}

/** Repeats a gesture that VS Code drops if hints or colours happen to arrive just then. */
async function insist(gesture, outcome) {
  for (let tries = 0; tries < 5; tries++) {
    await gesture();
    if (await outcome.waitFor({ timeout: 4000 }).then(() => true, () => false)) return;
  }
  await outcome.waitFor();
}

async function hoverAt(lineText, text, hasText) {
  const gesture = () => mouse.move(600, 500).then(() => pointAt(source, lineText, text));
  await insist(gesture, hover.filter({ hasText }));
}

async function clickAt(editor, lineText, text) {
  await keyboard.press("Escape");
  await pointAt(editor, lineText, text);
  await mouse.down();
  await mouse.up();
}

async function pick(item, prefix = "", options = {}) {
  const box = page.locator(".quick-input-box input");
  await box.waitFor(options);
  // `fill` types wherever the focus is, which may by then be the source.
  await box.evaluate((input, text) => {
    input.value = text;
    input.dispatchEvent(new Event("input", { bubbles: true }));
  }, prefix + item);
  const row = page.locator(".quick-input-list .monaco-list-row", { hasText: item }).first();
  await row.click(options);
}

/** The palette closes if an editor that is still opening takes the focus, so it may need reopening. */
async function palette(command, prefix = ">") {
  for (let tries = 1; ; tries++) {
    await keyboard.press("F1");
    try {
      return await pick(command, prefix, { timeout: 6000 });
    } catch (error) {
      if (tries === 5) throw error;
      await keyboard.press("Escape");
    }
  }
}

const steps = {
  async install() {
    await page.goto(url);
    await page.locator(".explorer-item", { hasText: "model.esq" }).dblclick();
    const offer = page.locator(".notification-list-item", { hasText: "No esque server was found" });
    await offer.getByRole("button", { name: "Install", exact: true }).click();
    await status.locator(".codicon-check").waitFor({ timeout: 120_000 });
  },

  async squiggle() {
    await source.locator(".squiggly-error").waitFor({ state: "attached" });
    await keyboard.press("Control+b");
    await page.locator(".explorer-item").first().waitFor({ state: "hidden" });
    await hoverAt("@grad(q)", "q", "has no parameter `q`");
  },

  async quickFix() {
    await clickAt(source, "@grad(q)", "q");
    const fix = page.locator(".action-widget .monaco-list-row", { hasText: "Change to `w`" });
    await insist(() => keyboard.press("Control+."), fix);
    await keyboard.press("Enter");
    await line(source, "@grad(w)").waitFor();
    await source.locator(".squiggly-error").waitFor({ state: "detached" });
  },

  async hover() {
    await line(source, "let pred: f32 =").waitFor();
    await hoverAt("@grad(w)", "grad", /d_err\s\.\*\sx/);
  },

  async gradient() {
    await hover.getByText("Open the gradient").click();
    await line(gradient, "let d_err: f32 = 2.0 * err").waitFor();
    await see(".editor-group-container.active .tab.active", "model.esq");
    await clickAt(source, "The squared error", "The");
    await mouse.move(600, 500);
    await source.locator(".wordHighlight").first().waitFor({ state: "detached" });
  },

  async jumpToSource() {
    await clickAt(gradient, "d_err .* x", "d_err");
    await keyboard.press("F12");
    await see(".statusbar-item", /Ln 3, Col 1[89]/);
    await see(".editor-group-container.active .tab.active", "model.esq");
    await line(gradient, "d_err .* x").waitFor();
  },

  async completion() {
    await clickAt(source, "err * err", "err");
    await keyboard.press("Shift+End");
    await keyboard.type("softpl");
    await see(".suggest-widget .monaco-list-row.focused", "softplus");
    await keyboard.press("Tab");
    await keyboard.type("(err");
    await see(".parameter-hints-widget", "fn softplus");
  },

  async followsEdits() {
    await line(gradient, "sigmoid(err)").waitFor();
  },

  async rename() {
    await clickAt(source, "let err", "err");
    const newName = page.locator(".rename-box input:focus");
    await insist(() => keyboard.press("F2"), newName);
    await newName.fill("residual");
    await keyboard.press("Enter");
    await line(source, "softplus(residual)").waitFor();
    await line(gradient, "d_residual").waitFor();
  },

  async revealAdjoint() {
    await palette("View: Close Editors in Other Groups");
    await gradient.waitFor({ state: "detached" });
    await clickAt(source, "let pred", "w .* x");
    await palette("esque: Reveal Adjoint");
    await gradient.locator(".selected-text").first().waitFor({ state: "attached" });
  },

  async lenses() {
    await palette("View: Close Editors in Other Groups");
    await gradient.waitFor({ state: "detached" });
    await insist(() => source.getByText("Show gradient").click(), line(gradient, "d_residual"));
    await source.getByText("Check gradient").click();
    await see(".notification-list-item", "dloss_dw agrees with finite differences");
  },

  async testExplorer() {
    await palette("Test: Run All Tests");
    await page.locator(".testing-run-glyph.codicon-testing-passed-icon").waitFor();
  },

  async task() {
    await palette("Tasks: Run Task");
    await see(".quick-input-list .monaco-list-row", "Show All Tasks");
    await pick("esque");
    await see(".quick-input-list .monaco-list-row", "esque: build");
    await pick("esque: check");
    await page.locator('.statusbar-item[aria-label*="Errors: 1"]').waitFor();
    await palette("Problems: Focus on Problems View");
    await see(".markers-panel .monaco-list-row", "unknown name `missing`");
  },

  async restart() {
    renameSync(`${folder}/.later`, `${folder}/.venv`);
    await palette("esque: Restart Server");
    await status.locator('[aria-label*=".venv/bin/esque-lsp"]').waitFor();
    // The lenses and hints that come back move the text, so wait for them before aiming at it.
    await source.getByText("Show gradient").waitFor();
    await line(source, "let pred: f32 =").waitFor();
    const there = page.locator(".statusbar-item", { hasText: /Ln 5, Col [56]\b/ });
    await insist(() => clickAt(source, "softplus(residual)", "softplus"), there);
    // The new server has a text to mark as out of date only once it has made the view itself.
    await keyboard.press("End");
    await keyboard.type(" * 7.5");
    await line(gradient, "7.5").waitFor();
    await keyboard.type("q");
    await source.locator(".squiggly-error").waitFor({ state: "attached" });
    await line(gradient, "Out of date").waitFor();
  },

  async runMain() {
    await palette("hello.esq", "");
    await page.getByText("Run main", { exact: true }).click();
    await see(".notification-list-item", "main ended with status 0");
    await see(".output-view .view-line", /^42$/);
  },
};

try {
  for (const [name, step] of Object.entries(steps)) {
    const start = Date.now();
    try {
      await step();
    } finally {
      await page.screenshot({ path: `${pictures}/${name}.png` });
      console.log(`${name}: ${Date.now() - start} ms`);
    }
  }
  console.log("all steps passed");
} finally {
  await browser.close();
}
