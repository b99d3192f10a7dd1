// Builds the wheel that the extension installs when it finds no server.
import { spawnSync } from "node:child_process";
import { rmSync } from "node:fs";
import { resolve } from "node:path";

const folder = resolve("dist/wheel");
const pythons = [
  resolve("../.venv/bin/python"),
  resolve("../.venv/Scripts/python.exe"),
  "python3",
  "python",
];
// Hatchling needs no network where it is installed already. Otherwise pip fetches it.
const builders = [
  ["-m", "hatchling", "build", "--target", "wheel", "--directory", folder],
  ["-m", "pip", "wheel", "--no-deps", "--wheel-dir", folder, "."],
];

rmSync(folder, { recursive: true, force: true });
let complaints = "";
for (const python of pythons) {
  for (const args of builders) {
    const { status, stderr } = spawnSync(python, args, { cwd: "..", encoding: "utf8" });
    if (status === 0) process.exit(0);
    complaints += stderr ?? "";
  }
}
console.error(`${complaints}Could not build the wheel. It needs Python 3.11 or later, with pip.`);
process.exit(1);
