import { getSystemErrorName } from "node:util";
import { deferred } from "../../core/deferred.ts";
import type { SensorLink, SensorRequest, SensorStart } from "../../core/effects.ts";
import { pathToBytes } from "../../core/path-bytes.ts";
import type { Channel } from "./channel.ts";
import { type FieldReader, Frame, LARGEST_ERRNO, listField } from "./frames.ts";

/** The first field of a `sensor` frame. native/sensor.c is the other end. */
export const SensorStep = { start: 0, watch: 1, drain: 2, finish: 3 } as const;

const SENSORS = [undefined, "ebpf", "seccomp"] as const;
const LONGEST_STEP = 256;

/** A sandbox's sensor, driven through its init. */
export function startRemoteSensor(channel: Channel, { wanted, folding, onBatch }: SensorRequest): SensorLink {
  const { projects, temporary, outside, system, ignored, bulk, secretWords, doubtsProject, doubtsAbsent } = folding;
  const lists = [projects, temporary, outside, system, ignored, bulk, secretWords].flatMap((list) =>
    listField(list.map((text) => (/[\udc80-\udcff]/.test(text) ? pathToBytes(text) : text))),
  );
  const started = deferred<SensorStart>();
  channel.begin(Frame.sensor, [SensorStep.start, wanted, ...lists, doubtsProject, doubtsAbsent], {
    fail: started.reject,
    frame: (type, fields) => {
      if (type === Frame.effects) onBatch(fields.payload);
      else if (type === Frame.ok) started.resolve(readStart(fields));
    },
  });
  const ask = async (step: number): Promise<void> => {
    await channel.expect(channel.request(Frame.sensor, [step]), "hand over its sensor's events");
  };
  return {
    started: channel.expect(started.promise, "start its sensor"),
    drain: () => ask(SensorStep.drain),
    finish: () => ask(SensorStep.finish),
  };
}

function readStart(fields: FieldReader): SensorStart {
  const sensor = SENSORS[fields.number(SENSORS.length - 1)];
  const [errno, step] = [fields.number(LARGEST_ERRNO), fields.text(LONGEST_STEP)];
  return { sensor, obstacle: step && errno ? `could not ${step} (${getSystemErrorName(-errno)})` : undefined };
}
