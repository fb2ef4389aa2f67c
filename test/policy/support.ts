import { mkdirSync, mkdtempSync, realpathSync, rmSync, writeFileSync } from "node:fs";
import { tmpdir } from "node:os";
import { dirname, join } from "node:path";
import { onTestFinished } from "vitest";
import { CordonError } from "../../src/core/errors.ts";
import { portOfUrl } from "../../src/core/host.ts";
import type { HostContext } from "../../src/core/host-context.ts";
import type { NetworkPolicy } from "../../src/core/policy.ts";
import { decideRequest } from "../../src/gateway/decide.ts";
import { type LoadedPolicy, loadPolicy, type PolicyRequest } from "../../src/policy/load.ts";

/** A home, a project and a state folder that last for one test. */
export class Place {
  readonly root = realpathSync(mkdtempSync(join(tmpdir(), "cordon-policy-")));
  readonly project = join(this.root, "project");
  readonly host: HostContext = {
    cwd: this.project,
    env: { PREFIX: join(this.root, "prefix") },
    home: join(this.root, "home"),
    user: "user",
    stateDir: join(this.root, "state"),
  };

  constructor() {
    mkdirSync(this.project);
    mkdirSync(this.host.home);
    onTestFinished(() => rmSync(this.root, { recursive: true, force: true }));
  }

  write(name: string, content: string | Buffer): string {
    const path = join(this.root, name);
    mkdirSync(dirname(path), { recursive: true });
    writeFileSync(path, content);
    return path;
  }

  load(request: PolicyRequest = {}): Promise<LoadedPolicy> {
    return loadPolicy(request, this.project, this.host, join(this.root, "etc/policy.yaml"));
  }

  /** Loads `content` as `--policy` would. */
  loadText(content: string | Buffer, request: PolicyRequest = {}): Promise<LoadedPolicy> {
    return this.load({ ...request, file: this.write("policy.yaml", content) });
  }
}

/** The message and remedy of a refusal. Success, or an error without a remedy, fails the test. */
export async function refusalOf(attempt: Promise<unknown>): Promise<string> {
  const outcome = await attempt.then(
    () => new Error("It was accepted."),
    (error: unknown) => error,
  );
  if (outcome instanceof CordonError && outcome.remedy && outcome.exitCode === 125) {
    return `${outcome.message}\n${outcome.remedy}`;
  }
  throw outcome;
}

/** Those of the requests, each written as METHOD URL, that the gateway would let through. */
export function passing(network: NetworkPolicy, requests: string[]): string[] {
  return requests.filter((request) => {
    const [method = "", text = ""] = request.split(" ");
    const url = new URL(text);
    const scheme = url.protocol === "https:" ? "https" : "http";
    const path = text.replace(/^.*?\/\/[^/]*/, "");
    const destination = { host: url.hostname, port: portOfUrl(url) };
    return decideRequest(network, { on: "http", scheme, ...destination, method, path, query: "" }).effect === "allow";
  });
}
