// Whether the console stays smooth on a long record and a huge diff. Chromium draws in software here.
import { spawn, spawnSync } from "node:child_process";
import { once } from "node:events";
import { launchBrowser } from "../test/support/browser.mjs";
import { report } from "./figures.mjs";
import { WORKLOADS, writeRecord } from "./records.mjs";
import { CORDON, env, median, newProject } from "./support.mjs";

const [SHORT, LONG] = [1000, 100_000];
const [FILES, LINES] = [5000, 500_000];
const FRAMES = 90;
/** An answer within this time feels immediate. */
const PROMPT = { unit: "ms", atMost: 100 };
const SMOOTH = { unit: "ms", atMost: 1.25 };

const project = newProject("console");
const cordon = (...args) => spawnSync(process.execPath, [CORDON, ...args], { cwd: project, env, encoding: "utf8" });

function newRun(script) {
  const { status, stderr } = cordon("run", "--", "sh", "-c", script);
  if (status !== 0) throw new Error(stderr);
  return JSON.parse(cordon("ls", "--json").stdout)[0].id;
}

const [short, long] = [SHORT, LONG].map((length) => {
  const run = newRun("true");
  writeRecord(run, WORKLOADS["an agent's builds"], length);
  return run;
});
const lines = (count) => `seq -f 'const value%g = compute(input, options);' ${count}`;
const diff = newRun(
  `${lines(LINES)} > huge.js; ${lines(SHORT)} > small.js; mkdir many; seq ${FILES} | split -l1 -a4 - many/`,
);

const ui = spawn(process.execPath, [CORDON, "ui"], { cwd: project, env, stdio: ["ignore", "pipe", "ignore"] });
process.on("exit", () => ui.kill());
const link = String(await once(ui.stdout, "data")).trim();
const browser = await launchBrowser();

/** Opens a place, and resolves once `isLoaded` has. `longest` is the longest time for which the page was busy. */
async function visit(place, isLoaded) {
  const page = await browser.newPage({ viewport: { width: 1400, height: 900 } });
  await page.goto(link.replace("#/runs", "#/approvals"));
  await page.getByText("Nothing waits").waitFor();
  const start = performance.now();
  await page.evaluate((hash) => {
    window.longest = 0;
    let last = performance.now();
    setInterval(() => {
      window.longest = Math.max(window.longest, performance.now() - last);
      last = performance.now();
    }, 4);
    location.hash = hash;
  }, `#/runs/${place}`);
  await page.waitForFunction(isLoaded, undefined, { polling: 50 });
  return { page, loading: performance.now() - start, longest: await page.evaluate(() => window.longest) };
}

/** The mean time between frames, while each frame jumps to new rows or moves the choice. */
async function frameTime(page, list, how) {
  const times = await page.locator(list).evaluate(
    async (element, [frames, isScroll]) => {
      const times = [];
      for (let frame = 0, last = await new Promise(requestAnimationFrame); frame < frames; frame++) {
        if (isScroll) element.scrollTop = element.scrollHeight * ((frame * 0.382) % 1);
        else element.dispatchEvent(new KeyboardEvent("keydown", { key: "ArrowDown" }));
        const now = await new Promise(requestAnimationFrame);
        times.push(now - last);
        last = now;
      }
      return times;
    },
    [FRAMES, how === "scrolling"],
  );
  return times.reduce((sum, time) => sum + time) / FRAMES;
}

/** From each key to the frame after it. */
function typingTimes(page, text) {
  return page.getByRole("searchbox").evaluate(async (input, typed) => {
    const times = [];
    for (const key of typed) {
      const start = performance.now();
      input.value += key;
      input.dispatchEvent(new Event("input"));
      await new Promise((resolve) => requestAnimationFrame(() => setTimeout(resolve)));
      times.push(performance.now() - start);
    }
    return times;
  }, text);
}

const hasRecord = () => document.querySelector(".timeline") && !document.querySelector(".run .spinner");
const [few, many] = [await visit(`${short}/timeline?view=all`, hasRecord), await visit(long, hasRecord)];
if (!(await many.page.locator("#tab-timeline").textContent()).includes("100,000"))
  throw new Error("Events are missing.");
const reading = performance.now();
spawnSync(process.execPath, [CORDON, "report", long], { cwd: project, env, stdio: "ignore" });
report("Loading 100,000 events, against `cordon report` on them", many.loading, {
  against: performance.now() - reading,
  unit: "ms",
});
report("The longest pause meanwhile", many.longest, PROMPT);
for (const how of ["scrolling", "moving by key"]) {
  const [against, time] = [await frameTime(few.page, ".timeline", how), await frameTime(many.page, ".timeline", how)];
  report(`A frame of ${how} in 100,000 events, against 1,000`, time, { against, ...SMOOTH });
}
report("A key in the filter of 100,000 events", median(await typingTimes(many.page, "src/123")), PROMPT);
await Promise.all([few.page.close(), many.page.close()]);

const hasDiff = () => document.querySelector(".diff[aria-busy=false] .patch");
const [small, huge] = [
  await visit(`${diff}/changes/small.js`, hasDiff),
  await visit(`${diff}/changes/huge.js`, hasDiff),
];
const against = await frameTime(small.page, ".patch", "scrolling");
report("The longest pause while a diff of 500,000 lines and 5,000 files loads", huge.longest, PROMPT);
for (const [list, name] of Object.entries({ ".patch": "those lines", ".file-list": "those files" })) {
  const time = await frameTime(huge.page, list, "scrolling");
  report(`A frame of scrolling ${name}, against a diff of 1,000 lines`, time, { against, ...SMOOTH });
}
await browser.close();
ui.kill();
