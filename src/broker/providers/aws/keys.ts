import type { AwsSpec } from "../../../core/capabilities/aws.ts";
import { CordonError, errorMessage } from "../../../core/errors.ts";
import { parseObject } from "../../../core/json.ts";
import { shellWord } from "../../../core/text.ts";
import type { ProviderContext } from "../../provider.ts";
import { readSettingsFile } from "../settings-file.ts";
import { readProfile, type Settings, splitCommand } from "./profiles.ts";
import type { Keys } from "./sigv4.ts";

/** Files are read again this often, since the keys in them are rotated. */
const FILE_LIFE_MS = 120_000;
const STANDARD_VARIABLES = ["AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"];
const NO_METADATA = { AWS_EC2_METADATA_DISABLED: "true" };
/** A profile with one of these needs calls to AWS, which the AWS command knows how to make. */
const EXCHANGED = ["role_arn", "sso_session", "sso_start_url", "login_session"];

export async function loadKeys(source: AwsSpec["credential"], context: ProviderContext): Promise<Keys> {
  const keys = await keysOf(source, context);
  for (const secret of [keys.secret, keys.session]) if (secret) context.keepSecret(secret);
  return keys;
}

async function keysOf(source: AwsSpec["credential"], context: ProviderContext): Promise<Keys> {
  if ("profile" in source) return profileKeys(source.profile, context);
  if ("command" in source) {
    return parseKeys(await context.runCommand(source.command, NO_METADATA), `The command ${source.command[0]}`);
  }
  if ("file" in source) {
    const keys = await fileKeys(source.file, source.field);
    return { ...keys, expires: Math.min(keys.expires ?? Infinity, Date.now() + FILE_LIFE_MS) };
  }
  const { env } = context.host;
  const variable = (name: string): string => {
    const value = env[name]?.trim();
    if (value) return value;
    throw new CordonError(`The variable ${name} is not set.`, { remedy: "Export it, or name a profile." });
  };
  if (!STANDARD_VARIABLES.includes(source.env)) return parseKeys(variable(source.env), `The variable ${source.env}`);
  const [id, secret] = STANDARD_VARIABLES.map(variable);
  return checked({ id, secret, session: env.AWS_SESSION_TOKEN?.trim() }, "The standard AWS variables");
}

async function fileKeys(file: string, field: string | undefined): Promise<Keys> {
  const text = await readSettingsFile(file, "The credential file");
  if (field === undefined) return parseKeys(text, `The file ${file}`);
  const { fieldOf, parseSettings } = await import("../../../core/settings.ts");
  const settings = parseSettings(file, text);
  if (!settings) throw new CordonError(`The file ${file} is damaged.`);
  const value = fieldOf(settings, field);
  const source = `The field ${field} in ${file}`;
  if (value === undefined) throw new CordonError(`${source} is not set.`);
  return parseKeys(typeof value === "string" ? value : JSON.stringify(value), source);
}

async function profileKeys(name: string, context: ProviderContext): Promise<Keys> {
  const { credentials, config } = await readProfile(name, context.host);
  const all = new Map([...config, ...credentials]);
  const source = `The AWS profile ${name}`;
  const stored = (settings: Settings): Keys => ({
    ...checked(
      {
        id: settings.get("aws_access_key_id"),
        secret: settings.get("aws_secret_access_key"),
        session: settings.get("aws_session_token"),
      },
      source,
    ),
    expires: Date.now() + FILE_LIFE_MS,
  });

  if ((all.get("credential_source") ?? "Environment") !== "Environment") {
    throw new CordonError(`${source} takes its keys from a metadata service, which Cordon never asks.`);
  }
  if (EXCHANGED.some((key) => all.has(key))) {
    const argv = ["aws", "configure", "export-credentials", `--profile=${name}`, "--format=process"];
    const printed = await context.runCommand(argv, NO_METADATA).catch((error: unknown) => {
      const remedy = `Run this to see why: ${argv.map(shellWord).join(" ")}`;
      throw new CordonError(`${source} gave no keys. ${errorMessage(error)}`, { remedy });
    });
    return parseKeys(printed, source);
  }
  if (credentials.has("aws_access_key_id")) return stored(credentials);
  const command = all.get("credential_process");
  if (command === undefined) return stored(config);
  const argv = splitCommand(command);
  if (!argv) throw new CordonError(`${source} has a malformed credential_process.`);
  return parseKeys(await context.runCommand(argv, NO_METADATA), `The credential_process of the AWS profile ${name}`);
}

/** The format that a `credential_process` prints. */
function parseKeys(text: string, source: string): Keys {
  const fields = parseObject(text.trim());
  if (fields?.Version !== 1) {
    throw new CordonError(`${source} did not give JSON in the credential_process format.`, {
      remedy: 'Expected {"Version": 1, "AccessKeyId": …, "SecretAccessKey": …}.',
    });
  }
  const expires = fields.Expiration ? Date.parse(String(fields.Expiration)) : undefined;
  if (expires !== undefined && !(expires > Date.now())) throw new CordonError(`${source} gave keys that have expired.`);
  const keys = { id: fields.AccessKeyId, secret: fields.SecretAccessKey, session: fields.SessionToken };
  return { ...checked(keys, source), expires };
}

function checked({ id, secret, session }: Record<"id" | "secret" | "session", unknown>, source: string): Keys {
  const isWord = (value: unknown): value is string => typeof value === "string" && /^[!-~]+$/.test(value);
  if (isWord(id) && typeof secret === "string" && secret !== "" && (!session || isWord(session))) {
    return { id, secret, session: isWord(session) ? session : undefined };
  }
  throw new CordonError(`${source} gave no usable access key id and secret access key.`);
}
