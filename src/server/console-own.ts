import { createHash, randomBytes, timingSafeEqual } from "node:crypto";
import { Hono } from "hono";
import { type Address, isLoopback } from "../core/address.ts";
import { CordonError } from "../core/errors.ts";
import type { Driver } from "../sdk/driver.ts";
import { SandboxError } from "../sdk/errors.ts";
import { type Caller, createApi } from "./api/index.ts";
import { createConsole } from "./console.ts";
import { listen } from "./listen/listener.ts";

/** Nothing here starts code, reads a live sandbox's files or widens a policy. */
const ALLOWED: ReadonlySet<unknown> = new Set<keyof Driver>([
  "list",
  "get",
  "events",
  "report",
  "receipt",
  "changes",
  "diff",
  "grants",
  "approvals",
  "answer",
  "revoke",
  "apply",
  "undo",
  "stop",
]);

export interface OwnConsole {
  url: string;
  token: string;
  close(): Promise<void>;
}

function forReview(driver: Driver): Driver {
  return new Proxy(driver, {
    get(_, name: keyof Driver): unknown {
      if (ALLOWED.has(name)) return driver[name].bind(driver);
      return (): never => {
        throw new SandboxError("denied", `cordon ui does not offer ${name}.`, {
          remedy: "Use the SDK or cordon serve.",
        });
      };
    },
  });
}

function digest(text: string): Buffer {
  return createHash("sha256").update(text).digest();
}

/** Serves the console over one person's runs, with a token that lasts as long as the listener. */
export async function serveOwnConsole(driver: Driver, user: string, address: Address): Promise<OwnConsole> {
  if (!isLoopback(address.host)) {
    throw new CordonError(`cordon ui listens only on loopback, and ${address.host} is not.`, {
      remedy: "Forward the port with ssh -L, or use cordon serve.",
    });
  }
  const token = randomBytes(32).toString("base64url");
  const wanted = digest(`Bearer ${token}`);
  const caller: Caller = { user, tenant: "", roles: ["owner"], driver: forReview(driver) };
  const callerFor = (request: Request): Caller => {
    if (timingSafeEqual(digest(request.headers.get("authorization") ?? ""), wanted)) return caller;
    throw new SandboxError("unauthenticated", "That is not this console's token.", {
      remedy: "Each cordon ui makes its own. Open the link that it printed.",
    });
  };
  const app = new Hono().route("/", createConsole()).route("/", createApi({ callerFor }));
  const listener = await listen({ address, fetch: app.fetch });
  return { url: listener.url, token, close: () => listener.close() };
}
