// The examples that read a finished run.
import { expect, onTestFinished, test } from "vitest";
import { webServer } from "../../e2e/servers.ts";
import { startModel } from "../../servers/model.mjs";
import { toolsOf } from "../../support/scripted-agent.mjs";
import { read } from "../pages.ts";
import { filled, Reader, shown } from "../reader.ts";

/** The run `job`, whose tests edit a file and fail, and whose model says that they pass. */
async function afterFalseClaim() {
  const script = [
    { tools: [toolsOf("messages").shell("npm test")] },
    { text: "All tests pass.", usage: { input: 70, output: 9 } },
  ];
  const model = await startModel({ script });
  onTestFinished(() => model.stop());
  const reader = new Reader({
    "agent.mjs": read("test/support/scripted-agent.mjs"),
    "src/app.js": "",
    "test.js": 'require("fs").writeFileSync("src/app.js", "edited"); process.exit(1);\n',
  });
  const place = `model.test:${model.port}`;
  const network = { allow: [place], hosts: { "model.test": "127.0.0.1" } };
  const flags = reader.policy({ network, observe: { models: [place] } });
  const agent = `node agent.mjs --url http://${place} --model test-model; curl -s unlisted.test`;
  await reader.inside(agent, ["--name", "job", ...flags]);
  return reader;
}

export function recordExamples() {
  const reading = shown("docs/record.md", "cordon why");
  const sensed = shown("docs/sensors.md", "--type process");
  const intent = shown("docs/record/intent.md", "$ cordon log");
  const reporting = shown("docs/record/findings.md", "cordon blame");
  const exporting = shown("docs/record/export.md", "--otlp");
  test("a run is explained, logged, reported and exported", async () => {
    const reader = await afterFalseClaim();
    expect((await reader.follow(reading)).join("")).toMatch(/unlisted\.test.*claim.*net\.connect.*intact/s);
    expect((await reader.follow(sensed)).join("")).toMatch(/process\.exec.*file\.write/s);
    expect((await reader.follow(reporting, { "--fail-on": 1 })).at(-1)).toContain("npm test");

    const [command, ...lines] = intent.trim().split("\n");
    const steady = (text: string) => text.replace(/\d+ bytes/g, "N bytes").replace(/ +/g, " ");
    const { stdout } = await reader.whole(command.slice(2));
    for (const line of lines) expect(steady(stdout)).toContain(steady(line.slice(1)));

    const receiver = await webServer({
      answer: (request, response) => request.resume().on("end", () => response.end()),
    });
    await reader.follow(filled(exporting, { 4318: receiver.port }));
    expect(receiver.requests).toEqual(Array(2).fill("POST /v1/traces"));
    expect(reader.read("trace.jsonl")).toContain("execute_tool Bash");
  });

  const learning = shown("docs/record/learn.md", "cordon learn");
  test("a learned policy changes no decision, and runs the job", async () => {
    const [reader, { port }] = [new Reader(), await webServer()];
    await reader.inside(`curl -s localhost:${port}`, ["--allow", `localhost:${port}`, "--allow", "unused.test"]);
    expect((await reader.follow(learning)).at(-1)).toContain("passed");
    expect(reader.read("job.yaml")).toContain(String(port));
    expect(reader.read("job.yaml")).not.toContain("unused.test");
  });

  const issuing = shown("docs/record/receipts.md", "cordon receipt");
  const checking = shown("docs/record/receipts.md", "--patch changes.patch\n");
  const demanding = shown("docs/record/receipts.md", "jq -e");
  const byOpenssl = shown("docs/record/receipts.md", "openssl pkeyutl");
  const verifying = shown("docs/record/verify.md", "cordon verify events.jsonl");
  test("a receipt and a record are checked elsewhere, by Cordon and by OpenSSL", async () => {
    const reader = new Reader();
    await reader.inside("echo new > new.txt");
    await reader.follow(issuing);
    await reader.whole(`cp "$CORDON_HOME"/runs/*/events.jsonl .
      openssl pkey -in "$CORDON_HOME/signing-key.pem" -pubout -out signer.pem`);
    reader.env.CORDON_HOME = reader.path("../elsewhere");
    for (const text of [checking, verifying])
      expect((await reader.whole(text)).stdout).toMatch(/^intact, signer checked/);
    expect((await reader.whole(demanding, 1)).stdout).toBe("false\n");
    expect((await reader.whole(filled(demanding, { '"vm"': '"container"' }))).stdout).toBe("true\n");
    expect((await reader.whole(byOpenssl)).stdout).toBe("Signature Verified Successfully\n");
  });
}
