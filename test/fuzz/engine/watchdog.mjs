// No timer can interrupt an endless loop. So a second thread says what was being read, and ends this process.
import { writeSync } from "node:fs";
import { isMainThread, Worker, workerData } from "node:worker_threads";

const ROOM = 4096;

export function processorMs() {
  const { user, system } = process.cpuUsage();
  return (user + system) / 1000;
}

function viewsOf(shared) {
  return { state: new Int32Array(shared, 0, 2), text: Buffer.from(shared, 8) };
}

/** Returns a function that takes the description of the work that starts now, or nothing when it is over. */
export function startWatchdog(mostProcessorMs) {
  const shared = new SharedArrayBuffer(8 + ROOM);
  const { state, text } = viewsOf(shared);
  new Worker(new URL(import.meta.url), { workerData: { shared, mostProcessorMs }, execArgv: [] }).unref();
  return (description = "") => {
    state[1] = text.write(description);
    Atomics.add(state, 0, 1);
  };
}

if (!isMainThread && workerData?.mostProcessorMs) {
  const { state, text } = viewsOf(workerData.shared);
  let [turn, since] = [];
  setInterval(() => {
    if (Atomics.load(state, 0) !== turn) [turn, since] = [Atomics.load(state, 0), processorMs()];
    if (state[1] === 0 || processorMs() - since < workerData.mostProcessorMs) return;
    writeSync(2, `It hangs. ${text.toString("utf8", 0, state[1])}\n`);
    process.kill(process.pid, "SIGKILL");
  }, workerData.mostProcessorMs / 20);
}
