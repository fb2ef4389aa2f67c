import { readFileSync, statSync } from "node:fs";
import type { PresetSecret, SecretSource } from "../core/capabilities/common.ts";
import { CordonError, errorCode, errorMessage } from "../core/errors.ts";
import { LARGEST_SETTINGS } from "../core/files.ts";
import type { HostContext } from "../core/host-context.ts";
import { parseObject } from "../core/json.ts";
import { LARGEST_SECRET } from "./host-command.ts";
import { discardResponse, type HttpResponse } from "./http/message.ts";
import type { Credential } from "./provider.ts";

/** How long a command's output is used, unless it states an expiry of its own. */
const KEPT_MS = 15 * 60_000;
const EXPIRY_MARGIN_MS = 30_000;
/** The workload can provoke a 401 at will, and must not get to run a host program as often. */
const SHORTEST_KEPT_MS = 1000;

export interface CredentialTools {
  host: HostContext;
  runCommand(argv: string[]): Promise<string>;
  readPresetSecret(secret: PresetSecret, host: HostContext): Promise<string>;
  keepSecret(secret: string): void;
}

type FileSource = Extract<SecretSource, { file: string }>;

interface Reading {
  secret: Promise<string>;
  at: number;
  goodUntil: number;
  /** Of a file: changes when its content could have. */
  stamp: string | undefined;
}

export class SourcedCredential implements Credential {
  private readonly source: SecretSource;
  private readonly tools: CredentialTools;
  private reading: Reading | undefined;

  constructor(source: SecretSource, tools: CredentialTools) {
    this.source = source;
    this.tools = tools;
  }

  async get(): Promise<string> {
    const stamp = "file" in this.source ? stampOf(this.source) : undefined;
    const now = Date.now();
    if (this.reading && this.reading.stamp === stamp && now < this.reading.goodUntil) return this.reading.secret;
    const reading: Reading = { secret: this.read(), at: now, goodUntil: Infinity, stamp };
    this.reading = reading;
    const keepUntil = (time: number): void => {
      reading.goodUntil = Math.max(time, Date.now() + SHORTEST_KEPT_MS);
    };
    reading.secret.then(
      (secret) => keepUntil(Math.min(now + KEPT_MS, expiryOf(secret) - EXPIRY_MARGIN_MS)),
      () => keepUntil(now),
    );
    return reading.secret;
  }

  invalidate(): void {
    const { reading } = this;
    if (reading && reading.goodUntil !== Infinity) reading.goodUntil = reading.at + SHORTEST_KEPT_MS;
  }

  async attempt(send: (secret: string) => Promise<HttpResponse>, canRepeat: boolean): Promise<HttpResponse> {
    const secret = await this.get();
    const response = await send(secret);
    if (response.status !== 401) return response;
    this.invalidate();
    const fresh = canRepeat ? await this.get().catch(() => secret) : secret;
    if (fresh === secret) return response;
    await discardResponse(response);
    return send(fresh);
  }

  private async read(): Promise<string> {
    const { source, tools } = this;
    let text: string | undefined;
    if ("env" in source) text = tools.host.env[source.env];
    else if ("file" in source) text = await readFileSource(source);
    else if ("command" in source) text = await tools.runCommand(source.command);
    else text = await tools.readPresetSecret(source, tools.host);
    // Also takes away a byte order mark.
    const secret = text?.trim();
    if (secret) {
      tools.keepSecret(secret);
      return secret;
    }
    const remedy = "env" in source ? `Set it for this command: export ${source.env}=…` : undefined;
    throw new CordonError(`${describeSource(source)} ${text === undefined ? "is not set" : "is empty"}.`, { remedy });
  }
}

function describeSource(source: SecretSource): string {
  if ("env" in source) return `The credential's variable, ${source.env},`;
  if ("file" in source)
    return `The credential's ${source.field ? `field ${source.field} in` : "file,"} ${source.file},`;
  if ("command" in source) return `The output of the credential's command, ${source.command[0]},`;
  return `The login in the settings of ${source.preset}`;
}

async function readFileSource({ file, field }: FileSource): Promise<string | undefined> {
  const text = readText(file);
  if (field === undefined) return text;
  const { fieldOf, parseSettings } = await import("../core/settings.ts");
  const settings = parseSettings(file, text);
  if (!settings) throw new CordonError(`The credential's file, ${file}, is damaged.`);
  const value = fieldOf(settings, field);
  return typeof value === "string" && value.length <= LARGEST_SECRET ? value : undefined;
}

function stampOf({ file: path, field }: FileSource): string {
  const largest = field === undefined ? LARGEST_SECRET : LARGEST_SETTINGS;
  const { ino, ctimeMs, size } = withFileErrors(path, () => {
    const stats = statSync(path);
    if (!stats.isFile()) throw new Error("it is not a regular file");
    if (stats.size > largest) throw new Error(`it is larger than ${largest >> 20} MiB`);
    return stats;
  });
  return `${ino} ${ctimeMs} ${size}`;
}

/** PowerShell and Notepad write UTF-16. */
function readText(path: string): string {
  const bytes = withFileErrors(path, () => readFileSync(path));
  if (bytes[0] === 0xfe && bytes[1] === 0xff && bytes.length % 2 === 0) bytes.swap16();
  return bytes.toString(bytes[0] === 0xff && bytes[1] === 0xfe ? "utf16le" : "utf8");
}

function withFileErrors<T>(path: string, step: () => T): T {
  try {
    return step();
  } catch (error) {
    const code = errorCode(error);
    const problem = code === "ENOENT" ? "does not exist" : `cannot be read: ${code ?? errorMessage(error)}`;
    throw new CordonError(`The credential's file, ${path}, ${problem}.`);
  }
}

/** A JSON Web Token says when it ends. */
function expiryOf(secret: string): number {
  const claims = /^eyJ[\w-]*\.([\w-]+)\.[\w-]*$/.exec(secret)?.[1];
  const exp = parseObject(Buffer.from(claims ?? "", "base64url").toString())?.exp;
  return typeof exp === "number" ? exp * 1000 : Infinity;
}
