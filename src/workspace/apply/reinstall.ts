import { nameOf } from "../paths.ts";

/** Files that say which packages a project needs. */
const MANIFEST =
  /^(package(-lock)?\.json|npm-shrinkwrap\.json|pnpm-(lock|workspace)\.yaml|yarn\.lock|bun\.lockb?|requirements.*\.txt|pyproject\.toml|(uv|poetry|pdm)\.lock|Pipfile(\.lock)?|Gemfile(\.lock)?|composer\.(json|lock))$/;

/** The paths among these after whose change the host's installed packages are out of date. */
export function manifestsAmong(paths: readonly string[]): string[] {
  return paths.filter((path) => MANIFEST.test(nameOf(path)));
}
