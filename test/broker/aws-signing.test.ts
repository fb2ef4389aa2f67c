import { execFileSync } from "node:child_process";
import { join } from "node:path";
import fc from "fast-check";
import { afterEach, describe, expect, test, vi } from "vitest";
import { provider } from "../../src/broker/providers/aws/index.ts";
import { splitCommand } from "../../src/broker/providers/aws/profiles.ts";
import { canonicalQuery, encodePath } from "../../src/broker/providers/aws/query.ts";
import { signedHeaders } from "../../src/broker/providers/aws/sigv4.ts";
import { sha256 } from "../../src/core/sha256.ts";
import { shellWord } from "../../src/core/text.ts";
import { needsTools, tool } from "../support/tools.ts";
import { Bench } from "./cloud-support.ts";

const EMPTY = sha256(Buffer.alloc(0));

describe("SigV4", () => {
  test("gives the signature of the GET Object example in S3's API reference", () => {
    const keys = { id: "AKIAIOSFODNN7EXAMPLE", secret: "wJalrXUtnFEMI/K7MDENG/bPxRfiCYEXAMPLEKEY" };
    const headers = { range: "bytes=0-9", "x-amz-content-sha256": EMPTY };
    const request = {
      method: "GET",
      authority: "examplebucket.s3.amazonaws.com",
      path: "/test.txt",
      query: "",
      headers,
    };
    const scope = { service: "s3", region: "us-east-1" };
    const { authorization } = signedHeaders({ ...request, payloadHash: EMPTY }, keys, scope, new Date("2013-05-24"));
    expect(authorization).toMatch(/=f0e8bdb87c964420e857bd35b5d6ed310bd44f0170aba48dd91039c6036bdb41$/);
  });

  test("agrees with the signer of the aws command on generated requests", (context) => {
    needsTools(context, "aws");
    const text = fc.string({ unit: fc.constantFrom(..."aZ0 -_~+%&=*'é😀"), minLength: 1 });
    const cases = fc.sample(
      fc.record({
        service: fc.constantFrom("s3", "lambda"),
        path: fc.array(text).map((segments) => encodePath(`/${segments.join("/")}`)),
        parameters: fc.array(fc.tuple(text, text)),
        note: fc.string(),
      }),
    );
    const script = `
import json, sys, awscli
from botocore import auth, awsrequest, credentials, utils
for case in json.load(sys.stdin):
    headers = {"x-amz-meta-note": case["note"], "x-amz-date": "20260102T030405Z", "x-amz-security-token": "session"}
    query = utils.percent_encode_sequence(case["parameters"])
    request = awsrequest.AWSRequest("GET", f"https://a.test:8443{case['path']}?{query}", headers)
    request.context["timestamp"] = headers["x-amz-date"]
    kind = auth.S3SigV4Auth if case["service"] == "s3" else auth.SigV4Auth
    signer = kind(credentials.Credentials("id", "secret"), case["service"], "eu-west-1")
    print(signer.signature(signer.string_to_sign(request, signer.canonical_request(request)), request))`;
    const options = { input: JSON.stringify(cases), env: { AWS_EC2_METADATA_DISABLED: "true" }, encoding: "utf8" };
    const ours = cases.map(({ service, path, parameters, note }) => {
      const request = { method: "GET", authority: "a.test:8443", path, query: canonicalQuery(parameters) };
      return signedHeaders(
        { ...request, headers: { "x-amz-meta-note": note }, payloadHash: EMPTY },
        { id: "id", secret: "secret", session: "session" },
        { service, region: "eu-west-1" },
        new Date("2026-01-02T03:04:05Z"),
      ).authorization.slice(-64);
    });
    expect(ours).toEqual(execFileSync(tool("python"), ["-c", script], options).trim().split("\n"));
  });
});

describe("credentials", () => {
  const json = (id: string, more = {}) =>
    JSON.stringify({ Version: 1, AccessKeyId: id, SecretAccessKey: `canary-${id}`, ...more });
  afterEach(() => vi.useRealTimers());

  async function start(bench: Bench, credential: object) {
    const { call } = await bench.start(provider, { kind: "aws", service: "s3", bucket: "shop", credential });
    return async () => {
      const { text } = await call({ url: "/shop/a" });
      const { authorization, "x-amz-security-token": session } = bench.sent.at(-1).headers;
      const [, id, region] = /Credential=(\w+)\/\d+\/([^/]+)/.exec(authorization);
      return { id, region, session, text };
    };
  }

  test("a profile is read from both shared files, as editors save them", async () => {
    const bench = new Bench({
      ".aws/credentials": "\ufeff[dev]\r\n# note\r\nAWS_ACCESS_KEY_ID=DEV\r\naws_secret_access_key = a=b\r\n",
      ".aws/config": '[profile "dev"] ; mine\nregion = eu-west-1\ns3 =\n  region = nested\n[dev]\nregion = wrong\n',
    });
    expect(await (await start(bench, { profile: "dev" }))()).toMatchObject({ id: "DEV", region: "eu-west-1" });
    expect(bench.secrets).toEqual(["a=b"]);
    expect(bench.servers).toMatchObject([{ host: "shop.s3.eu-west-1.amazonaws.com", isSecure: true }]);
  });

  test("the standard variables, a file and a command each give keys", async () => {
    const bench = new Bench({ "keys.json": `\ufeff${json("FILE")}\r\n` });
    Object.assign(bench.env, {
      AWS_ACCESS_KEY_ID: "ENV",
      AWS_SECRET_ACCESS_KEY: "secret",
      AWS_SESSION_TOKEN: "session",
    });
    expect(await (await start(bench, { env: "AWS_ACCESS_KEY_ID" }))()).toMatchObject({ id: "ENV", session: "session" });
    expect(bench.secrets).toEqual(["secret", "session"]);
    expect((await (await start(bench, { file: join(bench.home, "keys.json") }))()).id).toBe("FILE");
    expect((await (await start(bench, { command: ["echo", json("COMMAND")] }))()).id).toBe("COMMAND");
  });

  test("a file's field gives the keys, as a map or as text, and one that is missing is named", async () => {
    const bench = new Bench({
      "keys.json": json("TOP", { aws: { dev: JSON.parse(json("MAP")) } }),
      "keys.env": `AWS='${json("TEXT")}'\n`,
      "damaged.toml": "canary = [",
    });
    const startWith = (name: string, field: string) => start(bench, { file: join(bench.home, name), field });
    expect((await (await startWith("keys.json", "aws.dev"))()).id).toBe("MAP");
    expect((await (await startWith("keys.env", "AWS"))()).id).toBe("TEXT");
    await expect(startWith("keys.json", "aws.gone")).rejects.toThrow(/field aws\.gone in \S+ is not set/);
    await expect(startWith("keys.json", "AccessKeyId")).rejects.toThrow(/field AccessKeyId .* credential_process/);
    await expect(startWith("damaged.toml", "aws")).rejects.toThrow(/^The file \S+ is damaged\.$/);
  });

  test("a credential_process runs again when its keys expire, or are turned down", async () => {
    const inHours = (hours: number) => ({ Expiration: new Date(Date.now() + hours * 3_600_000) });
    const bench = new Bench({
      ".aws/config": '[default]\ncredential_process = cat "my keys"',
      "my keys": json("ONE", inHours(1)),
    });
    const use = await start(bench, { profile: "default" });
    bench.write({ "my keys": json("TWO", inHours(9)) });
    expect((await use()).id).toBe("ONE");
    vi.setSystemTime(Date.now() + 3_600_000);
    expect((await use()).id).toBe("TWO");
    bench.write({ "my keys": json("THREE") });
    vi.setSystemTime(Date.now() + 5000);
    bench.answer = () => ({ status: 400, headers: {}, body: Buffer.from("<Code>ExpiredToken</Code>") });
    expect((await use()).id).toBe("THREE");

    bench.write({ "my keys": json("FOUR") });
    vi.setSystemTime(Date.now() + 5000);
    const missing = "<Error><Code>NoSuchKey</Code><Key>ExpiredToken</Key></Error>";
    bench.answer = () => ({ status: 404, headers: {}, body: Buffer.from(missing) });
    expect((await use()).id, "an error that only quotes the request").toBe("THREE");
    const headers = { "x-amzn-errortype": "ExpiredTokenException" };
    bench.answer = () => ({ status: 403, headers, body: Buffer.from('{"message":"It is expired"}') });
    expect((await use()).id, "a REST service's error").toBe("FOUR");

    bench.write({ "my keys": json("FIVE") });
    vi.setSystemTime(Date.now() + 5000);
    const unknown = '{"__type":"com.amazon.coral.service#UnrecognizedClientException"}';
    bench.answer = () => ({ status: 400, headers: {}, body: Buffer.from(unknown) });
    expect((await use()).id, "the JSON protocol's error").toBe("FIVE");
  });

  test("an error that echoes the signed request loses the echo and the key's id", async () => {
    const bench = new Bench();
    const body = Buffer.from("<Error><Id>THEKEY</Id><CanonicalRequestBytes>73 65</CanonicalRequestBytes></Error>");
    bench.answer = () => ({ status: 403, headers: {}, body });
    expect((await (await start(bench, { command: ["echo", json("THEKEY")] }))()).text).toBe(
      "<Error><Id>REDACTED</Id></Error>",
    );
  });

  test.each([
    [{ profile: "none" }, "profile none is not in"],
    [{ profile: "empty" }, "no usable access key"],
    [{ profile: "instance" }, "metadata service"],
    [{ env: "AWS_ACCESS_KEY_ID" }, "AWS_ACCESS_KEY_ID is not set"],
    [{ file: "/no/such/file" }, "/no/such/file does not exist"],
    [{ command: ["echo", "canary"] }, "credential_process format"],
    [{ command: ["echo", json("OLD", { Expiration: "2020-01-01T00:00:00Z" })] }, "expired"],
  ])("%j stops the run, and shows no secret", async (credential, message) => {
    const config = "[profile empty]\n[profile instance]\ncredential_source = Ec2InstanceMetadata\n";
    const error = await start(new Bench({ ".aws/config": config }), credential).catch((thrown) => thrown);
    expect(error).toMatchObject({ name: "CordonError", message: expect.stringContaining(message) });
    expect(error.message).not.toMatch("canary");
  });

  test("a quoted command splits into the words that were quoted", () => {
    fc.assert(
      fc.property(fc.array(fc.string(), { minLength: 1 }), (words) => {
        expect(splitCommand(words.map(shellWord).join(" "))).toEqual(words);
      }),
    );
    expect(splitCommand('a "b')).toBeUndefined();
  });
});
