// Bundles the client into dist/, beside the grammars that it shares with other editors.
import { copyFileSync } from "node:fs";
import { build } from "esbuild";

await build({
  entryPoints: ["src/extension.ts"],
  outfile: "dist/extension.js",
  bundle: true,
  minify: true,
  platform: "node",
  target: "node20",
  external: ["vscode"],
});
for (const name of [
  "esque.tmLanguage.json",
  "ceir.tmLanguage.json",
  "language-configuration.json",
]) {
  copyFileSync(`../syntax/${name}`, `dist/${name}`);
}
