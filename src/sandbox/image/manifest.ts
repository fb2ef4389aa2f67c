import * as z from "zod";
import { isDigest } from "./digest.ts";
import { BadImage, ImageProblem, quoted } from "./problems.ts";

export const LARGEST_DOCUMENT = 4 << 20;
export const MOST_LAYERS = 256;
const MOST_NESTED_INDEXES = 4;
/** The kernel lets a program start with 128 KiB of arguments and environment whatever its limits. */
const LARGEST_ENVIRONMENT = 64 << 10;

export const MANIFEST_TYPES = [
  "application/vnd.oci.image.index.v1+json",
  "application/vnd.oci.image.manifest.v1+json",
  "application/vnd.docker.distribution.manifest.list.v2+json",
  "application/vnd.docker.distribution.manifest.v2+json",
];
const CONFIG_TYPES = ["application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json"];
const LAYER_TYPE =
  /^application\/vnd\.(oci\.image\.layer\.(nondistributable\.)?v1\.tar(\+gzip|\+zstd)?|docker\.image\.rootfs\.(foreign\.)?diff\.tar(\.gzip|\.zstd)?)$/;
const ARCHITECTURES: Record<string, string> = { x64: "amd64", ia32: "386", ppc64: "ppc64le" };
/** Variants that every machine of the architecture runs. */
const BASE_VARIANTS: Record<string, string> = { amd64: "v1", arm64: "v8", arm: "v7" };
const OWN_ARCHITECTURE = ARCHITECTURES[process.arch] ?? process.arch;

const digest = z.string().refine(isDigest, "not a sha256 or sha512 digest");
const platform = z.object({ os: z.string(), architecture: z.string(), variant: z.string().nullish() });
const descriptor = z.object({
  mediaType: z.string().optional(),
  digest,
  size: z.int().nonnegative(),
  platform: platform.nullish(),
  annotations: z.record(z.string(), z.string()).nullish(),
});
const manifestOrIndex = z.object({
  schemaVersion: z.number(),
  manifests: z.array(descriptor).nullish(),
  config: descriptor.optional(),
  layers: z.array(descriptor).max(MOST_LAYERS).nullish(),
});
const configuration = platform.extend({
  config: z.object({ Env: z.array(z.string()).nullish() }).nullish(),
  rootfs: z.object({ type: z.literal("layers"), diff_ids: z.array(digest).max(MOST_LAYERS).nullish() }),
});

export type Descriptor = z.infer<typeof descriptor>;

export interface Manifest {
  config: Descriptor;
  layers: Descriptor[];
}

export interface Configuration {
  env: Record<string, string>;
  /** The digest of each layer once it is unpacked. */
  diffIds: string[];
}

export function parseJson<T>(bytes: Buffer, schema: z.ZodType<T>, what: string): T {
  let value: unknown;
  try {
    value = JSON.parse(bytes.toString().replace(/^\ufeff/, ""));
  } catch {
    throw new BadImage(`its ${what} is not JSON`);
  }
  const { data, error } = schema.safeParse(value);
  if (!error) return data;
  throw new BadImage(
    `its ${what} is invalid at ${quoted(error.issues[0]?.path.join(".") ?? "")}: ${error.issues[0]?.message}`,
  );
}

/** An index's entries, or a manifest. */
export function parseManifest(bytes: Buffer): Descriptor[] | Manifest {
  const { schemaVersion, manifests, config, layers } = parseJson(bytes, manifestOrIndex, "manifest");
  if (schemaVersion !== 2) {
    throw new BadImage(
      `its manifest has schema version ${schemaVersion}, and only 2 is read`,
      "Push it again with a current tool.",
    );
  }
  // Two programs could take such a document for two different images.
  if (manifests && (config || layers)) throw new BadImage("its manifest is also an index");
  if (!config) return manifests ?? [];
  if (!CONFIG_TYPES.includes(config.mediaType ?? "")) {
    throw new BadImage(`it is not a container image, but ${quoted(config.mediaType ?? "")}`);
  }
  const unknown = layers?.find(({ mediaType }) => !LAYER_TYPE.test(mediaType ?? ""));
  if (unknown) throw new BadImage(`it has a layer of the type ${quoted(unknown.mediaType ?? "")}, which is not read`);
  return { config, layers: layers ?? [] };
}

/** Follows indexes down to this machine's manifest. `read` verifies what it returns. */
export async function findManifest(top: Buffer, read: (entry: Descriptor) => Promise<Buffer>): Promise<Manifest> {
  let document = parseManifest(top);
  for (let depth = 0; Array.isArray(document); depth++) {
    if (depth === MOST_NESTED_INDEXES) throw new BadImage("its indexes are nested too deeply");
    document = parseManifest(await read(choosePlatform(document)));
  }
  return document;
}

export function choosePlatform(entries: Descriptor[], architecture: string = OWN_ARCHITECTURE): Descriptor {
  const images = entries.filter(({ mediaType }) => mediaType === undefined || MANIFEST_TYPES.includes(mediaType));
  const fits = ({ platform }: Descriptor): boolean =>
    platform?.os === "linux" &&
    platform.architecture === architecture &&
    (!platform.variant || platform.variant === BASE_VARIANTS[architecture]);
  const chosen = images.find(fits) ?? images.find(({ platform }) => !platform);
  if (chosen) return chosen;
  throw wrongPlatform(
    images.flatMap(({ platform }) => (platform && platform.os !== "unknown" ? [platform] : [])),
    architecture,
  );
}

export function parseConfiguration(bytes: Buffer): Configuration {
  const { config, rootfs, ...built } = parseJson(bytes, configuration, "configuration");
  if (built.os !== "linux" || built.architecture !== OWN_ARCHITECTURE) throw wrongPlatform([built], OWN_ARCHITECTURE);
  const settings = config?.Env ?? [];
  if (Buffer.byteLength(settings.join(" ")) > LARGEST_ENVIRONMENT)
    throw new BadImage("its environment is larger than 64 KiB");
  if (settings.some((setting) => setting.includes("\0"))) throw new BadImage("its environment holds a NUL byte");
  const pairs = settings.flatMap((setting) => {
    const equals = setting.indexOf("=");
    return equals > 0 ? [[setting.slice(0, equals), setting.slice(equals + 1)]] : [];
  });
  return { env: Object.fromEntries(pairs), diffIds: rootfs.diff_ids ?? [] };
}

function wrongPlatform(offered: z.infer<typeof platform>[], architecture: string): ImageProblem {
  const names = offered.map(({ os, architecture, variant }) => [os, architecture, variant].filter(Boolean).join("/"));
  const others = names.length > 0 ? `, only for ${quoted(names.join(", "))}` : "";
  return new ImageProblem(`it is not built for linux/${architecture}${others}`);
}
