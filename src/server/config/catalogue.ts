import { statSync } from "node:fs";
import type { CapabilitySpec } from "../../core/capability.ts";
import { errorCode, errorMessage } from "../../core/errors.ts";
import { isWithin, realOrSame } from "../../core/files.ts";
import type { HostContext } from "../../core/host-context.ts";
import { remoteCapability } from "../../core/mcp.ts";
import { resolveCapabilities } from "../../policy/capabilities/resolve.ts";
import { type PolicySource, placeOf } from "../../policy/document.ts";
import { resolveImage } from "../../policy/isolation.ts";
import type { WrittenServer } from "../../policy/mcp/servers.ts";
import { at, refusal } from "../../policy/problems.ts";
import type { PolicyDocument } from "../../policy/schema.ts";
import { findProject } from "../../workspace/project.ts";
import type { ConfigSource } from "./parse.ts";
import { fault, pathAt } from "./values.ts";

export interface OfferedProject {
  /** Real. */
  path: string;
  canApply: boolean;
}

/** What an operator defines and callers pick by name. Every path in it is absolute. */
export interface Catalogue {
  capabilities: Map<string, CapabilitySpec>;
  mcp: Map<string, WrittenServer>;
  /** The first is the default. */
  images: Map<string, string>;
  projects: Map<string, OfferedProject>;
}

export function readCatalogue(source: ConfigSource, host: HostContext): Catalogue {
  const { capabilities = {}, mcp = {}, images = { host: "host" }, projects = {} } = source.document;
  // A tenant has no home of its own, so `~` is settled here.
  const resolved = resolveCapabilities(asPolicy(source, { capabilities, mcp }), false, host.home);
  const specs = new Map(resolved.map(({ name, spec }) => [name, withOwnHome(spec, source, host)]));
  const each = <T, U>(all: Record<string, T>, read: (one: T, name: string) => U): Map<string, U> =>
    new Map(Object.entries(all).map(([name, one]) => [name, read(one, name)]));
  if (Object.keys(images).length === 0) throw fault(source, "images", "No image is named.", "Add one, or remove this.");
  return {
    capabilities: each(capabilities, (spec, name) => specs.get(name) ?? spec),
    mcp: each(mcp, (server, name) => withOwnSettings(server, specs.get(remoteCapability(name)), host)),
    images: each(images, (image) => resolveImage(asPolicy(source, { image }), undefined, host)),
    projects: each(projects, ({ path, apply = false }, name) => ({
      path: at(placeOf(source, `projects.${name}.path`), () =>
        projectAt(pathAt(source, path, host.home), source, host),
      ),
      canApply: apply,
    })),
  };
}

export function asPolicy({ path, lines }: ConfigSource, document: PolicyDocument): PolicySource {
  return { path, lines, document, content: Buffer.alloc(0) };
}

function withOwnHome(spec: CapabilitySpec, source: ConfigSource, { home }: HostContext): CapabilitySpec {
  return spec.kind === "kubernetes" && spec.ca ? { ...spec, ca: pathAt(source, spec.ca, home) } : spec;
}

/** A tenant's surroundings have none of the server's variables, so those to pass are read here. */
function withOwnSettings(server: WrittenServer, login: CapabilitySpec | undefined, host: HostContext): WrittenServer {
  const { pass_env: names, ...rest } = server;
  const passed = names?.flatMap((name) => (host.env[name] === undefined ? [] : [[name, host.env[name]]]));
  return {
    ...rest,
    ...(passed && { env: { ...Object.fromEntries(passed), ...server.env } }),
    ...(login && { credential: login.credential as WrittenServer["credential"] }),
  };
}

function projectAt(folder: string, source: ConfigSource, host: HostContext): string {
  let root: string;
  try {
    root = findProject({ cwd: folder, home: host.home }).root;
  } catch (error) {
    throw errorCode(error) ? refusal(`Cannot use ${folder}: ${errorMessage(error)}`, "Check the path.") : error;
  }
  if (!statSync(folder).isDirectory()) throw refusal(`${folder} is not a folder.`, "Name the project's folder.");
  if (root !== realOrSame(folder))
    throw refusal(`This lies in the git work tree ${root}, all of which would be shown.`, "Name that, or move it out.");
  for (const own of [source.path, host.stateDir].map(realOrSame)) {
    if (isWithin(own, root) || isWithin(root, own)) throw refusal(`This would show ${own}.`, "Move one of the two.");
  }
  return root;
}
