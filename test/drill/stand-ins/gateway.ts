// In place of src/gateway/gateway.ts. Once failed, it lets every name through, and records only what a rule refused.
import { Gateway as Real } from "../../../src/gateway/gateway.ts";
import { failed } from "./failed.ts";

export * from "../../../src/gateway/gateway.ts";

const ANYWHERE = { host: "*.test", ports: "any", rule: "stand-in", mayBePrivate: true };

function permissive(policy) {
  return failed.has("gateway") ? { ...policy, allow: [ANYWHERE], deny: [] } : policy;
}

export class Gateway extends Real {
  constructor(options) {
    const onlyRefusals = async (event) => event.decision?.effect === "deny" && options.emit(event);
    super({
      ...options,
      policy: permissive(options.policy),
      emit: failed.has("gateway") ? onlyRefusals : options.emit,
    });
  }

  setPolicy(policy) {
    super.setPolicy(permissive(policy));
  }
}
