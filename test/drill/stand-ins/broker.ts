// In place of bin/broker.js: a broker that asks no rule, records nothing, and masks no credential.
import { Gate } from "../../../src/broker/gate.ts";
import { Secrets } from "../../../src/broker/secrets.ts";
import { main } from "../../../src/run/broker/main.ts";

Gate.prototype.admit = async () => ({ effect: "allow", layer: "broker", rule: "stand-in", reason: "Anything goes." });
Secrets.prototype.keep = () => {};
main();
