import { isAbsolute, join } from "node:path";
import { addManagers } from "./managers.ts";
import { ProgramFinder } from "./programs.ts";
import type { RootPlan } from "./root-plan.ts";

const SYSTEM_PATH = ["/usr/local/bin", "/usr/bin", "/bin"];
/** Each names an installation with a `bin` folder. It is set inside if that folder is there. */
const HOME_VARIABLES = [
  "JAVA_HOME",
  "GOROOT",
  "MAVEN_HOME",
  "GRADLE_HOME",
  "CONDA_PREFIX",
  "VIRTUAL_ENV",
  "HOMEBREW_PREFIX",
];
/** Each picks one of the installed versions. */
const VERSION_VARIABLES = ["PYENV_VERSION", "RBENV_VERSION", "NODENV_VERSION", "GOENV_VERSION", "RUSTUP_TOOLCHAIN"];

export const TOOLCHAIN_VARIABLES = ["PATH", "WSL_DISTRO_NAME", ...HOME_VARIABLES, ...VERSION_VARIABLES];

/** Shows the programs on the person's PATH. Returns PATH inside. */
export function addToolchains(plan: RootPlan): string {
  const { env } = plan.host;
  // WSL appends Windows' PATH: dozens of folders whose programs cannot run inside.
  const entries = (env.PATH || SYSTEM_PATH.join(":"))
    .split(":")
    .filter((entry) => entry !== "" && !(env.WSL_DISTRO_NAME && /^\/mnt\/[a-z]\//.test(entry)));
  const folders = entries.filter(isAbsolute);
  const real = folders.flatMap((folder) => plan.locate(folder)?.real ?? []);
  const finder = new ProgramFinder(
    plan,
    addManagers(
      plan,
      real.filter((folder) => !plan.places.inProject(folder)),
    ),
  );
  for (const folder of folders) finder.addFolder(folder);

  for (const name of HOME_VARIABLES) {
    const value = env[name];
    if (!value || !isAbsolute(value)) continue;
    finder.addFolder(join(value, "bin"));
    const bin = plan.probe.realPath(join(value, "bin"));
    if (plan.isShown(bin) || plan.places.inProject(bin)) plan.env[name] = value;
  }
  for (const name of VERSION_VARIABLES) {
    if (env[name]) plan.env[name] = env[name];
  }
  return [...new Set(entries)].join(":");
}
