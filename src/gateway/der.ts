// The few encodings of ITU-T X.690 that a certificate needs.

export function tagged(tag: number, ...parts: Buffer[]): Buffer {
  const content = Buffer.concat(parts);
  const size = content.length;
  const length = size < 0x80 ? [size] : size < 0x100 ? [0x81, size] : [0x82, size >> 8, size & 0xff];
  return Buffer.concat([Buffer.of(tag, ...length), content]);
}

export const TRUE: Buffer = tagged(0x01, Buffer.of(0xff));

export function sequence(...parts: Buffer[]): Buffer {
  return tagged(0x30, ...parts);
}

/** The bytes must be a minimal, positive two's complement number. */
export function integer(bytes: Buffer): Buffer {
  return tagged(0x02, bytes);
}

export function bitString(bytes: Buffer, unusedBits: number = 0): Buffer {
  return tagged(0x03, Buffer.of(unusedBits), bytes);
}

export function octetString(bytes: Buffer): Buffer {
  return tagged(0x04, bytes);
}

export function objectId(dotted: string): Buffer {
  const [first = 0, second = 0, ...rest] = dotted.split(".").map(Number);
  const base128 = (arc: number, mark: number): number[] => [
    ...(arc < 0x80 ? [] : base128(arc >> 7, 0x80)),
    (arc & 0x7f) | mark,
  ];
  return tagged(0x06, Buffer.from([40 * first + second, ...rest].flatMap((arc) => base128(arc, 0))));
}

/** RFC 5280, section 4.1.2.5: two digits for the year until 2049, and four from then on. */
export function time(milliseconds: number): Buffer {
  const digits = new Date(milliseconds).toISOString().replace(/[-:T]|\.\d+/g, "");
  return digits < "2050" ? tagged(0x17, Buffer.from(digits.slice(2))) : tagged(0x18, Buffer.from(digits));
}
