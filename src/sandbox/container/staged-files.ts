import { HOME_TREE, type Stage, type StagedFiles, type ToolRun } from "../../core/tree.ts";
import type { InitClient } from "../protocol/init-client.ts";
import { type Container, PIPES } from "../sandbox.ts";
import { upperFolder } from "./root-plan.ts";

const TOOL_TIME_LIMIT_MS = 5 * 60_000;

/** A sandbox's files, for the workspace layer. Its tools run in containers of their own, with no network. */
export function stagedFiles(
  init: InitClient,
  stages: Pick<Stage, "name" | "path">[],
  env: Record<string, string>,
  createContainer: () => Container,
  generation: string = "",
): StagedFiles {
  const home = HOME_TREE + generation;
  return {
    exportTree: (name, mayPutOff) => init.exportTree(name === HOME_TREE ? home : upperFolder(name), mayPutOff),
    importTree: (name, entries) => init.importTree(stages.find((stage) => stage.name === name)?.path ?? home, entries),
    runTool(argv: string[], options: Parameters<StagedFiles["runTool"]>[1]): ToolRun {
      const container = createContainer();
      const tool = container.spawn({ argv, cwd: options.cwd, env: { ...env, ...options.env }, wiring: PIPES });
      const timer = setTimeout(() => void container.kill(), TOOL_TIME_LIMIT_MS);
      tool.stdin.end(options.stdin);
      tool.stderr.resume();
      const exitCode = tool.exited
        .then((status) => status.exitCode)
        .finally(() => {
          clearTimeout(timer);
          return container.kill();
        });
      exitCode.catch(() => {});
      return { stdout: tool.stdout, exitCode };
    },
  };
}
