import { getSystemErrorMap } from "node:util";
import { CordonError } from "../../core/errors.ts";
import { readTextIfPresent } from "../../core/files.ts";
import { profileLines, restrictsUserNamespaces } from "./machine/apparmor.ts";

function sysctl(name: string): string | undefined {
  return readTextIfPresent(`/proc/sys/${name.replaceAll(".", "/")}`)?.trim();
}

function userNamespaceRemedy(launcher: string): string {
  if (sysctl("user.max_user_namespaces") === "0") {
    return "User namespaces are turned off. As root: sysctl -w user.max_user_namespaces=15000";
  }
  if (sysctl("kernel.unprivileged_userns_clone") === "0") {
    return "User namespaces are for root only here. As root: sysctl -w kernel.unprivileged_userns_clone=1";
  }
  if (restrictsUserNamespaces("/")) {
    return [
      "AppArmor restricts user namespaces. With sudo, run: cordon doctor --fix --machine",
      "It saves these lines as /etc/apparmor.d/cordon, and loads them with apparmor_parser:",
      ...profileLines(launcher).map((line) => `  ${line}`),
    ].join("\n");
  }
  return "Cordon needs user namespaces. A container or sandbox around it may forbid them: allow them there, or run Cordon outside it.";
}

function remedyFor(code: string, step: string, launcher: string): string | undefined {
  if (/user namespace|^map (user|group) ids/.test(step)) return userNamespaceRemedy(launcher);
  if (code === "ENOSPC" && step.endsWith("namespace"))
    return "Raise the limits under /proc/sys/user, or end other sandboxes.";
  if (code === "ENOSPC" || code === "EDQUOT")
    return "Free some space (see cordon prune), or set CORDON_HOME to another disk.";
  if (code === "ENOSYS") return "Cordon needs Linux 5.12 or later, and 5.19 or later when started by root.";
  if (step.startsWith("shift the owner")) {
    return "Under root, the project must be on a file system with id-mapped mounts (ext4, XFS, Btrfs, tmpfs). Move it, or run Cordon as an ordinary user.";
  }
  if (step.startsWith("overlay")) {
    return "CORDON_HOME must be on a local file system such as ext4, XFS or Btrfs (not NFS or overlayfs), and the folder must have nothing mounted below it.";
  }
  if (step === "mount /proc")
    return "A container around Cordon covers parts of /proc. With Docker, add --security-opt systempaths=unconfined.";
  if (step.startsWith("enter /"))
    return "The folder is hidden or absent inside. Start from another folder of the project.";
  return undefined;
}

/** Turns init's report of a failed step into a cause and a remedy. The error keeps the system's `code`. */
export function explainFailure(errno: number, step: string, launcher: string): CordonError & { code: string } {
  const [code, meaning] = getSystemErrorMap().get(-errno) ?? [`E${errno}`, "unknown error"];
  // For namespaces, the kernel says "no space" when it means "too many".
  const cause = code === "ENOSPC" && step.endsWith("namespace") ? "the machine allows no more of them" : meaning;
  const error = new CordonError(`The sandbox could not ${step}: ${cause} (${code}).`, {
    remedy: remedyFor(code, step, launcher),
  });
  return Object.assign(error, { code });
}
