import * as z from "zod";
import { algorithmOf, collect, digestOf, drain, hexOf, verified } from "./digest.ts";
import type { LocalFile, LocalFiles } from "./local-files.ts";
import {
  choosePlatform,
  type Descriptor,
  findManifest,
  LARGEST_DOCUMENT,
  MOST_LAYERS,
  parseJson,
  parseManifest,
} from "./manifest.ts";
import { BadImage, ImageProblem, quoted } from "./problems.ts";
import { formatReference, parseReference } from "./reference.ts";
import { counting, type FoundImage, readDocument } from "./source.ts";

const NAME_ANNOTATIONS = ["io.containerd.image.name", "org.opencontainers.image.ref.name"];

const savedImages = z.array(
  z.object({
    Config: z.string(),
    RepoTags: z.array(z.string()).nullish(),
    Layers: z.array(z.string()).max(MOST_LAYERS),
  }),
);

/** Finds the image in an OCI layout, or in what `docker save` wrote. `name` chooses among several. */
export async function findLocalImage(files: LocalFiles, name: string | undefined): Promise<FoundImage> {
  if (files("index.json") && files("oci-layout")) return fromLayout(files, name);
  if (files("manifest.json")) return fromDockerSave(files, name);
  throw new ImageProblem(
    "it is neither an OCI layout nor a saved image",
    "Make one with docker save or skopeo copy. What docker export writes has no manifest.",
  );
}

async function fromLayout(files: LocalFiles, name: string | undefined): Promise<FoundImage> {
  const layout = parseJson(
    await readWhole(files, "oci-layout"),
    z.object({ imageLayoutVersion: z.string() }),
    "oci-layout",
  );
  if (!layout.imageLayoutVersion.startsWith("1.")) {
    throw new BadImage(`its layout has version ${quoted(layout.imageLayoutVersion)}, and only 1 is read`);
  }
  const entries = parseManifest(await readWhole(files, "index.json"));
  if (!Array.isArray(entries)) throw new BadImage("its index.json is not an index");
  const namesOf = ({ annotations }: Descriptor): string[] =>
    NAME_ANNOTATIONS.flatMap((key) => annotations?.[key] ?? []);
  const top = choosePlatform(named(entries, name, namesOf, ({ digest }) => digest));

  const blob = ({ digest }: Descriptor): LocalFile => needed(files, `blobs/${algorithmOf(digest)}/${hexOf(digest)}`);
  const read = (entry: Descriptor): Promise<Buffer> => readDocument(blob(entry).open(), entry);
  const { config, layers } = await findManifest(await read(top), read);
  return {
    digest: top.digest,
    configuration: await read(config),
    layers: layers.map((layer) => ({
      size: layer.size,
      fetch: (onBytes) => drain(counting(verified(blob(layer).open(), layer), onBytes)),
      open: () => blob(layer).open(),
    })),
  };
}

/** This format has no digests for stored layers. The configuration's, for unpacked ones, are checked later. */
async function fromDockerSave(files: LocalFiles, name: string | undefined): Promise<FoundImage> {
  const images = parseJson(await readWhole(files, "manifest.json"), savedImages, "manifest.json");
  const [image] = named(
    images,
    name,
    ({ RepoTags }) => RepoTags ?? [],
    ({ Config }) => Config,
  );
  if (!image) throw new BadImage("it holds no image");
  const configuration = await readWhole(files, image.Config);
  const digest = digestOf(configuration);
  const stated = /(?:^|[/:])([0-9a-f]{64})(\.json)?$/.exec(image.Config)?.[1];
  if (stated && stated !== hexOf(digest))
    throw new BadImage(`the content of sha256:${stated} does not match that digest`);
  const layers = image.Layers.map((path) => ({ ...needed(files, path), fetch: async (): Promise<void> => {} }));
  return { digest, configuration, layers };
}

/** The entries of that name. Without a name, all of them, unless that would be a guess between images. */
function named<T>(
  entries: T[],
  name: string | undefined,
  namesOf: (entry: T) => string[],
  idOf: (entry: T) => string,
): T[] {
  const isWanted = (known: string): boolean => name === undefined || known === name || isSameReference(known, name);
  const found = name === undefined ? entries : entries.filter((entry) => namesOf(entry).some(isWanted));
  const names = new Set(found.map((entry) => namesOf(entry)[0]));
  const isGuess = names.size > 1 && new Set(found.map(idOf)).size > 1;
  if (entries.length === 0) throw new BadImage("it holds no image");
  if (found.length > 0 && !isGuess) return found;
  const known = quoted([...new Set(entries.flatMap((entry) => namesOf(entry)[0] ?? []))].join(", "));
  throw new ImageProblem(
    isGuess ? "it holds several images" : `it holds no image named ${quoted(name ?? "")}`,
    `Put a colon and one of its names after the path: ${known}`,
  );
}

function isSameReference(one: string, other: string): boolean {
  try {
    return formatReference(parseReference(one)) === formatReference(parseReference(other));
  } catch {
    return false;
  }
}

function needed(files: LocalFiles, name: string): LocalFile {
  const file = files(name);
  if (!file) throw new BadImage(`it lacks the file ${quoted(name)}`);
  return file;
}

function readWhole(files: LocalFiles, name: string): Promise<Buffer> {
  return collect(needed(files, name).open(), LARGEST_DOCUMENT, quoted(name));
}
