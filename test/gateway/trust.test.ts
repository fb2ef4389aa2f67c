import { execFile, spawnSync } from "node:child_process";
import { mkdirSync, writeFileSync } from "node:fs";
import { createServer } from "node:https";
import { dirname, join } from "node:path";
import { describe, expect, test } from "vitest";
import type { ToolSettings } from "../../src/core/policy.ts";
import { createAuthority } from "../../src/gateway/authority.ts";
import { systemRoots } from "../../src/gateway/roots.ts";
import { trustSettings } from "../../src/gateway/trust.ts";
import { allowing, asChannel, listening, policyOf, rig, run, scratchFolder, tcpServer } from "./harness.ts";
import { COMPANY, RUN } from "./opened.ts";

const NO_TOOLS: ToolSettings = { env: {}, homeFiles: {} };
const hostAt = (home: string) => ({ home, cwd: home, env: {}, user: "test", stateDir: home });

const JAVA = `public class Get { public static void main(String[] a) throws Exception {
  var request = java.net.http.HttpRequest.newBuilder(java.net.URI.create(a[0])).build();
  java.net.http.HttpClient.newHttpClient().send(request, java.net.http.HttpResponse.BodyHandlers.discarding()); } }`;
const GO = `package main
import ("net/http"; "os")
func main() { http.Get(os.Args[1]) }`;
const STRICT_PYTHON = `import ssl, sys, urllib.request
tls = ssl.create_default_context()
tls.verify_flags |= ssl.VERIFY_X509_STRICT
urllib.request.urlopen(sys.argv[1], context=tls)`;

/** Each is a command that shows the client is there, and a shell line that fetches $URL. */
const CLIENTS: Record<string, [string, string]> = {
  curl: ["curl -V", "curl $URL"],
  git: ["git version", "git ls-remote $URL"],
  Node: ["node -v", "node -e 'fetch(process.env.URL)'"],
  npm: ["command -v npm", "npm view a --registry $URL --fetch-retries 0 --no-update-notifier"],
  pnpm: ["command -v pnpm", "echo {} >package.json; pnpm add a --registry $URL --config.fetch-retries=0"],
  yarn: [
    "command -v yarn",
    "echo {} >package.json; YARN_NPM_REGISTRY_SERVER=$URL yarn npm info a || yarn info a --registry $URL",
  ],
  "strict Python": ["python3 -V", `python3 -c '${STRICT_PYTHON}' $URL`],
  requests: ["python3 -c 'import requests'", "python3 -c 'import requests, sys; requests.get(sys.argv[1])' $URL"],
  pip: ["python3 -m pip -V", "python3 -m pip download a -i $URL --retries 0 --disable-pip-version-check"],
  Java: ["command -v javac", `echo '${JAVA}' >Get.java; java Get.java $URL`],
  Go: ["go version", `echo '${GO}' >get.go; CGO_ENABLED=0 go run get.go $URL`],
  cargo: ["cargo -V", "CARGO_NET_RETRY=0 cargo search a --index sparse+$URL"],
  Ruby: ["ruby -v", "ruby -rnet/http -e 'Net::HTTP.get(URI(ARGV[0]))' $URL"],
};

/** Where version managers and Go's build cache are, though HOME is another. */
const TOOLCHAINS = {
  PATH: process.env.PATH,
  RUSTUP_HOME: process.env.RUSTUP_HOME ?? join(process.env.HOME ?? "/", ".rustup"),
  GOCACHE: join(process.env.HOME ?? "/", ".cache/go-build"),
};

function inside(line: string, url: string, tools: (home: string) => ToolSettings): Promise<string> {
  const home = join(scratchFolder(), "a home");
  mkdirSync(home);
  const { env, homeFiles } = tools(home);
  for (const [path, content] of Object.entries(homeFiles)) {
    mkdirSync(dirname(join(home, path)), { recursive: true });
    writeFileSync(join(home, path), content);
  }
  const options = { cwd: home, env: { ...TOOLCHAINS, ...env, HOME: home, URL: url } };
  return new Promise((resolve) => execFile("sh", ["-c", line], options, (_, out, err) => resolve(out + err)));
}

/** The client's `localhost:PORT` leads to the gateway, and the gateway's to a server on another loopback address. */
async function behindGateway() {
  const lines: string[] = [];
  const server = createServer(COMPANY.issue("localhost"), (request, response) => {
    lines.push(`${request.method} ${request.url}`);
    response.writeHead(404).end();
  });
  const allow = [allowing("localhost", "any", { methods: ["GET"] })];
  const policy = policyOf({ allow, hosts: { localhost: "127.0.0.2" }, ca: [COMPANY.certificatePem] });
  const { gateway } = rig(policy, { authority: async () => RUN });
  const port: number = await tcpServer((socket) =>
    gateway.accept({ stream: asChannel(socket), address: "127.0.0.1", port }),
  );
  await listening(server, "127.0.0.2", port);
  return { url: `https://localhost:${port}/`, lines };
}

describe("the run's authority", () => {
  const trusting = (home: string) => trustSettings(RUN.certificatePem, NO_TOOLS, hostAt(home), []);

  for (const [name, [probe, line]] of Object.entries(CLIENTS)) {
    const isMissing = spawnSync("sh", ["-c", probe], { env: TOOLCHAINS }).status !== 0;
    test.skipIf(isMissing)(`is trusted by ${name}, where that is installed`, async () => {
      const { url, lines } = await behindGateway();
      const output = await inside(line, url, trusting);
      expect(lines.join(), output).toMatch(/^GET /);
    });
  }

  test("is not trusted without the settings, nor is another run's with them", async () => {
    const { url, lines } = await behindGateway();
    const other = (home: string) => trustSettings(createAuthority().certificatePem, NO_TOOLS, hostAt(home), []);
    for (const tools of [() => NO_TOOLS, other]) expect(await inside("curl $URL", url, tools)).toContain("certificate");
    expect(lines).toEqual([]);
  });

  test("is trusted by an npm that has roots of its own", async () => {
    const { url, lines } = await behindGateway();
    await inside(CLIENTS.npm?.[1] ?? "", url, (home) => {
      const homeFiles = { "npm.pem": COMPANY.certificatePem, ".npmrc": `cafile=${join(home, "npm.pem")}` };
      return trustSettings(RUN.certificatePem, { env: {}, homeFiles }, hostAt(home), []);
    });
    expect(lines).toEqual(["GET /a"]);
  });

  test("stands beside the system's roots and the company's, and brings no key", () => {
    const ca = [COMPANY.certificatePem + COMPANY.issue("api.test").key];
    const { env, homeFiles } = trustSettings(RUN.certificatePem, NO_TOOLS, hostAt("/home/test"), ca);
    const fileOf = (name: string) => String(homeFiles[env[name]?.slice("/home/test/".length) ?? ""]);
    for (const root of [...systemRoots(), COMPANY.certificatePem]) expect(fileOf("SSL_CERT_FILE")).toContain(root);
    expect(fileOf("NODE_EXTRA_CA_CERTS")).toBe(RUN.certificatePem + COMPANY.certificatePem);
    expect(Object.values(homeFiles).join()).not.toContain("PRIVATE KEY");
  });

  test.each([
    ["-verify_hostname", `${"a".repeat(63)}.${"b".repeat(63)}.test`],
    ["-verify_ip", "203.0.113.5"],
  ])("passes OpenSSL's strict checks with %s", async (flag, host) => {
    const [root, leaf] = [join(scratchFolder(), "root.pem"), join(scratchFolder(), "leaf.pem")];
    writeFileSync(root, RUN.certificatePem);
    writeFileSync(leaf, RUN.issue(host).cert);
    const strict = ["verify", "-x509_strict", "-check_ss_sig", "-purpose", "sslserver", "-CAfile", root];
    expect((await run("openssl", ...strict, flag, host, leaf)).stdout).toContain("OK");
    expect((await run("openssl", ...strict, "-verify_hostname", "other.test", leaf)).code).not.toBe(0);
  });
});
