import { isAbsolute, join } from "node:path";
import { isWithin } from "../../../core/files.ts";
import { miseTools } from "./redact.ts";
import type { RootPlan } from "./root-plan.ts";

/** A version manager, whose programs on PATH are shims that need more of its folder. */
interface Manager {
  /** Names its folder. It is set inside too. */
  variable: string;
  /** Its folder by default, below HOME. */
  folder: string;
  /** It is also in use if this program is anywhere on PATH. */
  program?: string;
  /** The names to show, where the rest of the folder must stay private or writable. */
  parts?: RegExp;
  extras?: (plan: RootPlan) => void;
}

const MANAGERS: Manager[] = [
  { variable: "PYENV_ROOT", folder: ".pyenv" },
  { variable: "RBENV_ROOT", folder: ".rbenv" },
  { variable: "NODENV_ROOT", folder: ".nodenv" },
  { variable: "GOENV_ROOT", folder: ".goenv" },
  { variable: "NVM_DIR", folder: ".nvm" },
  { variable: "ASDF_DATA_DIR", folder: ".asdf", extras: addToolVersions },
  { variable: "ASDF_DIR", folder: ".asdf" },
  { variable: "MISE_DATA_DIR", folder: ".local/share/mise", extras: addMiseSettings },
  { variable: "VOLTA_HOME", folder: ".volta", parts: /^(bin|tools|layout\.v\d+)$/ },
  { variable: "SDKMAN_DIR", folder: ".sdkman", parts: /^candidates$/ },
  { variable: "RUSTUP_HOME", folder: ".rustup", program: "rustup", parts: /^(toolchains|settings\.toml)$/ },
  { variable: "PNPM_HOME", folder: ".local/share/pnpm", parts: /^(?!store$)/ },
];

export const MANAGER_VARIABLES = MANAGERS.map((manager) => manager.variable);

/** Adds the managers that serve these real PATH folders. Returns the managers' real folders. */
export function addManagers(plan: RootPlan, pathFolders: string[]): string[] {
  const { probe, places } = plan;
  return MANAGERS.flatMap(({ variable, folder, program, parts, extras }) => {
    const named = plan.host.env[variable];
    const root = named && isAbsolute(named) ? named : defaultFolder(plan, folder);
    const found = plan.locate(root);
    if (!found || places.isOffLimits(found.real) || places.isShared(found.real) || places.inProject(found.real))
      return [];
    if (!pathFolders.some((path) => isWithin(path, found.real) || (program && probe.has(path, program)))) return [];
    plan.addLinks(found.links);
    if (!parts) plan.addView(found.real);
    for (const { name } of probe.list(found.real)) {
      if (parts?.test(name)) plan.addTool(join(found.real, name));
    }
    plan.env[variable] = root;
    extras?.(plan);
    return [found.real];
  });
}

function defaultFolder({ host }: RootPlan, folder: string): string {
  const data = host.env.XDG_DATA_HOME;
  const inData = /^\.local\/share\/(.*)/.exec(folder)?.[1];
  return inData && data && isAbsolute(data) ? join(data, inData) : join(host.home, folder);
}

function addToolVersions(plan: RootPlan): void {
  plan.addTool(join(plan.host.home, ".tool-versions"));
}

function addMiseSettings(plan: RootPlan): void {
  addToolVersions(plan);
  const found = plan.locate(join(plan.host.env.XDG_CONFIG_HOME || join(plan.host.home, ".config"), "mise/config.toml"));
  if (found) {
    const tools = miseTools(plan.probe.read(found.real).toString());
    plan.addFile(join(plan.places.home, ".config/mise/config.toml"), Buffer.from(tools));
  }
  // mise keeps its list of trusted projects in HOME. Inside, the project's code runs in any case.
  plan.env.MISE_TRUSTED_CONFIG_PATHS = plan.places.project;
}
