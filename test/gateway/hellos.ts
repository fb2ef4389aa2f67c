export const ACCESS_DENIED = Buffer.from("15030300020231", "hex");

export function vector(lengthSize: number, ...parts: Buffer[]): Buffer {
  const content = Buffer.concat(parts);
  const length = Buffer.alloc(lengthSize);
  length.writeUIntBE(content.length, 0, lengthSize);
  return Buffer.concat([length, content]);
}

export function extension(type: number, content: Buffer): Buffer {
  return Buffer.concat([Buffer.of(type >> 8, type & 0xff), vector(2, content)]);
}

export function serverName(...names: string[]): Buffer {
  return extension(0, vector(2, ...names.flatMap((name) => [Buffer.of(0), vector(2, Buffer.from(name, "latin1"))])));
}

/** A ClientHello message, without records. */
export function hello(...extensions: Buffer[]): Buffer {
  const start = [Buffer.of(3, 3), Buffer.alloc(32), vector(1), vector(2, Buffer.of(0x13, 1)), vector(1, Buffer.of(0))];
  return Buffer.concat([Buffer.of(1), vector(3, ...start, vector(2, ...extensions))]);
}

export function pieces(bytes: Buffer, size: number): Buffer[] {
  return Array.from({ length: Math.ceil(bytes.length / size) }, (_, n) => bytes.subarray(n * size, (n + 1) * size));
}

export function records(message: Buffer, size = 16_384): Buffer {
  return Buffer.concat(pieces(message, size).flatMap((piece) => [Buffer.of(22, 3, 1), vector(2, piece)]));
}
