import { Duplex } from "node:stream";

/**
 * The same stream, with writes that wait together joined into one. TLS hands over each record on its own,
 * and each write to a sandbox costs a system call.
 */
export function gathering(stream: Duplex): Duplex {
  const outer = new Duplex({
    read: () => void stream.resume(),
    write: (chunk: Buffer, _encoding, done) => void stream.write(chunk, done),
    writev: (writes, done) => void stream.write(Buffer.concat(writes.map(({ chunk }) => chunk)), done),
    final: (done) => void stream.end(done),
    destroy(error, done): void {
      stream.destroy();
      done(error);
    },
  });
  stream.on("data", (chunk: Buffer) => outer.push(chunk) || stream.pause());
  stream.on("end", () => outer.push(null)).on("close", () => stream.readableEnded || outer.destroy());
  return outer;
}
