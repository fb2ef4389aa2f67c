import { mkdirSync, readdirSync, readFileSync, rmSync, writeFileSync } from "node:fs";
import { join } from "node:path";
import { CordonError, errorMessage } from "../../../core/errors.ts";
import type { HostContext } from "../../../core/host-context.ts";
import type { VmPolicy } from "../../../core/policy.ts";
import type { Progress } from "../../../core/progress.ts";
import { sha256 } from "../../../core/sha256.ts";
import { byContent, byStamp, CachedFolder, vmCache } from "../cache.ts";
import type { KernelPaths } from "./distribution.ts";
import { type KernelVersion, kernelVersion } from "./version.ts";

const TASK = "guest kernel";
const IMAGE = "vmlinuz";
const KEPT_KERNELS = 3;

export interface KernelFacts extends KernelVersion {
  /** Changes with the kernel or any module. */
  id: string;
}

type KernelChoice = Pick<VmPolicy, "kernel" | "modules">;

/** A copy of the guest's kernel, and of the few modules that it loads. */
export class GuestKernel {
  readonly folder: CachedFolder<KernelFacts>;
  readonly image: string;
  private readonly host: HostContext;
  private readonly given: KernelPaths | undefined;

  constructor(host: HostContext, { kernel, modules }: KernelChoice) {
    if (modules !== undefined && kernel === undefined) {
      throw new CordonError("vm.modules is set, but vm.kernel is not.", {
        remedy: "Name the kernel that they belong to.",
      });
    }
    this.host = host;
    this.given = kernel === undefined ? undefined : { kernel, modules };
    const stamps = [kernel, modules].map((path) => path && readable(path, byStamp));
    const name = kernel === undefined ? "kernel" : join("given-kernels", sha256(`${stamps}`).slice(0, 16));
    this.folder = new CachedFolder(join(vmCache(host), name), byContent);
    this.image = join(this.folder.path, IMAGE);
  }

  /** In the order of loading. */
  modules(): { name: string; content: Buffer }[] {
    const names = readdirSync(this.folder.path).filter((name) => name.endsWith(".ko"));
    return names.sort().map((name) => ({ name, content: readFileSync(join(this.folder.path, name)) }));
  }

  /** Checks the copy, and makes it if it is missing or damaged. */
  async ensure(progress?: Progress): Promise<KernelFacts> {
    const facts = await this.folder.ensure(async (draft) => {
      const downloads = join(draft, "downloads");
      mkdirSync(downloads);
      const say = (text: string): void => progress?.(TASK, text);
      const paths = this.given ?? (await (await import("./distribution.ts")).fetchKernel(downloads, this.host, say));
      const copied = await this.copy(paths, draft);
      rmSync(downloads, { recursive: true });
      progress?.(TASK, copied.release, true);
      return copied;
    });
    if (this.given) this.folder.outlast(KEPT_KERNELS);
    return facts;
  }

  private async copy(paths: KernelPaths, draft: string): Promise<KernelFacts> {
    const image = readable(paths.kernel, (path) => readFileSync(path));
    const version = kernelVersion(image);
    if (!version) {
      throw new CordonError(`${paths.kernel} is not a Linux kernel for x86-64.`, {
        remedy: "Name a bzImage, such as a vmlinuz from /boot.",
      });
    }
    if (paths.modules) readable(paths.modules, (path) => readdirSync(path));
    const modules = paths.modules ? await (await import("./modules.ts")).collectModules(paths.modules, this.host) : [];
    const files = [
      { name: IMAGE, content: image },
      ...modules.map(({ name, content }, index) => ({ name: `${`${index}`.padStart(3, "0")}-${name}.ko`, content })),
    ];
    for (const { name, content } of files) writeFileSync(join(draft, name), content);
    return { ...version, id: sha256(files.map(({ content }) => sha256(content)).join()) };
  }
}

function readable<T>(path: string, read: (path: string) => T): T {
  try {
    return read(path);
  } catch (cause) {
    throw new CordonError(`Cannot read the guest's kernel or modules: ${errorMessage(cause)}`, {
      remedy: "Set vm.kernel to a kernel, and vm.modules to its folder of modules, that you may read.",
      cause,
    });
  }
}
