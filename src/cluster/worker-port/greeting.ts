import type { Duplex } from "node:stream";
import { RUN_ID } from "../../run/store.ts";
import { LONGEST_TOKEN, TOKEN } from "../../sandbox/pod/messages.ts";
import { FieldReader, Frame, FrameSplitter } from "../../sandbox/protocol/frames.ts";
import type { Arrival } from "../placement.ts";

const LARGEST_GREETING = 2 * LONGEST_TOKEN + 512;
const LONGEST_TENANT = 128;
const TENANT = /^[\w-][\w.-]*$/;

export interface Greeting {
  token: string;
  brokerToken: string;
  serves: Arrival["serves"];
}

export function parseGreeting(payload: Buffer): Greeting {
  const fields = new FieldReader(payload);
  const [token, brokerToken] = [fields.text(LONGEST_TOKEN), fields.text(LONGEST_TOKEN)];
  const [run, tenant] = [fields.text(), fields.text(LONGEST_TENANT)];
  if (!TOKEN.test(token) || !TOKEN.test(brokerToken)) throw new Error("A token is malformed.");
  if (run !== "" && !(RUN_ID.test(run) && TENANT.test(tenant))) throw new Error("Its run is malformed.");
  return { token, brokerToken, serves: run === "" ? undefined : { run, tenant } };
}

/** Reads a dialler's one frame, and then nothing more. */
export function readGreeting(socket: Duplex): Promise<Greeting> {
  const splitter = new FrameSplitter(LARGEST_GREETING);
  return new Promise((resolve, reject) => {
    const take = (chunk: Buffer): void => {
      try {
        const [frame, more] = splitter.push(chunk);
        if (!frame) return;
        if (more || frame.type !== Frame.greeting) throw new Error("It did not begin with a greeting.");
        resolve(parseGreeting(frame.payload));
      } catch (error) {
        reject(error);
      }
      socket.pause().off("data", take);
    };
    socket.on("data", take).once("close", () => reject(new Error("It sent no greeting.")));
  });
}
