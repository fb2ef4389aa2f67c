// The gateway beside a direct connection and the peer's proxy, through the real commands.
// `node bench/gateway.mjs bulk requests connections memory` picks parts.
import { inTurns, mebibytesOf, startClient } from "./clients.mjs";
import { report } from "./figures.mjs";
import { underPeer } from "./other-sandboxes.mjs";
import { runParts, scratch, underCordon } from "./support.mjs";
import { cert, clientOf, port, project } from "./traffic.mjs";

const MEBIBYTES = 48;
const HELD = 1000;
const TRUST = { NODE_EXTRA_CA_CERTS: cert };

function inCordon(limits, more) {
  const network = { allow: [{ host: "api.test", port, ...limits }], hosts: { "api.test": "127.0.0.1" }, ca: cert };
  return startClient(underCordon({ network, ...more }, clientOf(`https://api.test:${port}`)), project);
}

// The peer cannot pin a name, so it is given the address. Neither side then looks anything up on the host.
const byAddress = clientOf(`https://127.0.0.1:${port}`);
// With a socket as its stdin, the peer's bash runs ~/.bashrc, so it gets a HOME that has none.
const inPeer = (terminateTls) =>
  startClient(underPeer(project, byAddress, { allow: [`127.0.0.1:${port}`], terminateTls }), project, {
    ...TRUST,
    HOME: scratch,
  });

const direct = startClient(byAddress, project, TRUST);
const WAYS = [
  { label: "passed through", share: 0.5, cordon: inCordon({}, { env: TRUST }), peer: inPeer(false) },
  { label: "opened", share: 0.35, cordon: inCordon({ methods: ["GET"], paths: ["/*"] }), peer: inPeer(true) },
];

async function compare(name, line, unit, { hasShare = false, ways = WAYS } = {}) {
  const clients = [direct, ...ways.flatMap(({ cordon, peer }) => (peer ? [cordon, peer] : [cordon]))];
  const figures = await inTurns(clients, line);
  const of = (client) => figures[clients.indexOf(client)];
  for (const { label, share, cordon, peer } of ways) {
    const atLeast = hasShare ? share : undefined;
    report(`${name}, ${label}, against direct`, of(cordon), { against: of(direct), unit, atLeast });
    if (peer) report(`${name}, ${label}, against the peer`, of(cordon), { against: of(peer), unit, atLeast: 1 });
  }
}

async function bulk() {
  await compare("A download over HTTP/1.1", `download ${MEBIBYTES}`, "MiB/s", { hasShare: true });
  // The peer offers no HTTP/2 where it terminates TLS.
  const ways = [WAYS[0], { ...WAYS[1], peer: undefined }];
  await compare("A download over HTTP/2", `downloadOverHttp2 ${MEBIBYTES}`, "MiB/s", { hasShare: true, ways });
}

async function requests() {
  // V8 takes some thousands of requests to compile their path.
  await inTurns([direct, ...WAYS.flatMap(({ cordon, peer }) => [cordon, peer])], "requestsAtOnce 2000", 0);
  await compare("Requests on eight connections", "requestsAtOnce 640", "a second");
  await compare("Requests on one connection", "requests 300", "a second");
  const [directTime, ...times] = await inTurns([direct, ...WAYS.map(({ cordon }) => cordon)], "latency 200");
  for (const [index, { label }] of WAYS.entries()) {
    report(`Time added to a kept-alive request, ${label}`, times[index] - directTime, { unit: "ms", atMost: 1 });
  }
}

const connections = () => compare("New connections", "connections 15", "a second");

async function memory() {
  for (const { label, cordon } of WAYS) {
    const megabytes = (field) => mebibytesOf(cordon.pid, field);
    await cordon.ask(`download ${MEBIBYTES}`);
    const peak = megabytes("VmHWM");
    await cordon.ask("download 2048");
    const goal = { unit: "MiB", atMost: 1.25 };
    report(`Peak memory after a further 2 GiB, ${label}, against before`, megabytes("VmHWM"), {
      against: peak,
      ...goal,
    });
    const before = megabytes("VmRSS");
    await cordon.ask(`hold ${HELD}`);
    report(`Memory with 1,000 open connections, ${label}, against before`, megabytes("VmRSS"), {
      against: before,
      ...goal,
    });
  }
}

await runParts({ bulk, requests, connections, memory });
await Promise.all(WAYS.flatMap(({ cordon, peer }) => [cordon.finish(), peer.finish()]));
process.exit(0);
