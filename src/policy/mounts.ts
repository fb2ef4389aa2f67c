import { statSync } from "node:fs";
import { dirname, resolve } from "node:path";
import { errorMessage } from "../core/errors.ts";
import { expandHome, isWithin, realOrSame } from "../core/files.ts";
import type { HostContext } from "../core/host-context.ts";
import { type PolicySource, placeOf } from "./document.ts";
import { at, refusal } from "./problems.ts";

const KERNEL_FOLDERS = ["/proc", "/sys", "/dev"];

/** The absolute path that a policy spells, under `mounts` or any other key. A relative one starts from its file. */
export function mountPath(entry: string, source: PolicySource, home: string): string {
  return absolutePath(entry, dirname(source.path), home);
}

export function absolutePath(entry: string, folder: string, home: string): string {
  return resolve(folder, expandHome(entry, home));
}

export function resolveMounts(source: PolicySource | undefined, projectRoot: string, host: HostContext): string[] {
  if (!source?.document.mounts) return [];
  const paths = source.document.mounts.map((entry, index) =>
    at(placeOf(source, `mounts[${index}]`), () => {
      if (entry.trim() === "") throw refusal("The path is empty.", "Remove the entry.");
      const path = mountPath(entry, source, host.home);
      const real = realOrSame(path);
      checkMount(real, projectRoot, host);
      // A link in the project is a link inside too, so its target is what has to be there.
      return isWithin(path, projectRoot) ? real : path;
    }),
  );
  return [...new Set(paths)];
}

function checkMount(path: string, projectRoot: string, host: HostContext): void {
  const stateDir = realOrSame(host.stateDir);
  const narrower = "Name only the folders that the command needs.";
  if (isWithin(realOrSame(host.home), path)) throw refusal(`${path} would show all of your home folder.`, narrower);
  if (isWithin(stateDir, path) || isWithin(path, stateDir)) {
    throw refusal(`${path} would show Cordon's own state, with its signing key.`, narrower);
  }
  if (isWithin(path, projectRoot))
    throw refusal(`${path} is part of the project, which is already shown.`, "Remove the entry.");
  if (KERNEL_FOLDERS.some((folder) => isWithin(path, folder)) || !isFileOrFolder(path)) {
    throw refusal(`${path} is not an ordinary file or folder.`, "Sockets, devices and kernel files cannot be shown.");
  }
}

function isFileOrFolder(path: string): boolean {
  try {
    const stats = statSync(path);
    return stats.isFile() || stats.isDirectory();
  } catch (error) {
    throw refusal(
      `Cannot show ${path}: ${errorMessage(error)}`,
      "A path is relative to the policy file, or starts with / or ~/.",
    );
  }
}
