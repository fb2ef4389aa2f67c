// Which of the server's settings a client may set or see, at login, by SET and SHOW, or by their functions.
import { Refusal } from "../../refusal.ts";
import { words } from "../words.ts";

const SETTABLE = words(`
  application_name bytea_output client_min_messages datestyle default_transaction_isolation extra_float_digits
  idle_in_transaction_session_timeout intervalstyle jit lock_timeout statement_timeout timezone`);

const VISIBLE = words(`
  client_encoding default_table_access_method default_transaction_read_only in_hot_standby integer_datetimes lc_collate
  lc_ctype max_identifier_length max_index_keys search_path server_encoding server_version server_version_num
  standard_conforming_strings transaction_deferrable transaction_isolation transaction_read_only`);

/** The server reports these, and a session ends if one changes. The first two decide how it reads a statement. */
export const PINNED: ReadonlyMap<string, string> = new Map([
  ["client_encoding", "UTF8"],
  ["standard_conforming_strings", "on"],
  ["default_transaction_read_only", "on"],
]);

/** Drivers often set a pinned setting to the value that it already has. */
function keepsPinnedValue(name: string, value: string, schema: string): boolean {
  if (name === "client_encoding") return /^'?(utf-?8|unicode)'?$/i.test(value);
  if (name === "standard_conforming_strings") return /^(on|true)$/i.test(value);
  return name === "search_path" && (value === `"${schema}"` || (value === schema && !/[^a-z\d_]/.test(schema)));
}

/** `value` is undefined where it is not one constant. */
export function checkSetting(name: string, value: string | undefined, schema: string): void {
  const key = name.toLowerCase();
  if (SETTABLE.has(key) || (value !== undefined && keepsPinnedValue(key, value, schema))) return;
  if (key === "search_path") {
    throw new Refusal("schema", `search_path is fixed to ${schema}.`, "Write other tables as SCHEMA.TABLE.");
  }
  throw new Refusal("", `The setting ${name} cannot be changed.`);
}

/** A reset goes back to the value at login, which is the pinned one. */
export function checkReset(name: string, schema: string): void {
  if (name.toLowerCase() !== "search_path" && !PINNED.has(name.toLowerCase())) checkSetting(name, undefined, schema);
}

export function checkShown(name: string): void {
  const key = name.toLowerCase();
  if (!SETTABLE.has(key) && !VISIBLE.has(key)) throw new Refusal("", `The setting ${name} cannot be read.`);
}

function optionSettings(options: string): [string, string][] {
  const setting = /\s*(?:-c\s*|--)([\w-]+)=((?:\\.|[^\s\\])*)\s*/gy;
  const matches = [...options.trim().matchAll(setting)];
  if (matches.map(([text]) => text).join("") !== options.trim()) {
    throw new Refusal("", "Only -c NAME=VALUE is allowed in options.");
  }
  return matches.map(([, name = "", value = ""]) => [name.replaceAll("-", "_"), value.replace(/\\(.)/g, "$1")]);
}

/** The settings to log in with: the client's own, once checked, and the pinned ones. */
export function loginSettings(parameters: ReadonlyMap<string, string>, schema: string): Map<string, string> {
  const settings = new Map<string, string>();
  for (const [name, value] of [...optionSettings(parameters.get("options") ?? ""), ...parameters]) {
    if (["user", "database", "options"].includes(name) || name.startsWith("_pq_.")) continue;
    // psql asks for this in the C locale. It means that bytes pass as they are.
    if (name === "client_encoding" && value === "SQL_ASCII") continue;
    checkSetting(name, value, schema);
    settings.set(name.toLowerCase(), value);
  }
  return new Map([...settings, ...PINNED, ["search_path", `"${schema}", pg_temp`]]);
}
