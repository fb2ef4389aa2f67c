// DSSE, version 1: a payload, its type, and signatures over both.
import * as z from "zod";
import { isSignedBy, keyText } from "../keys.ts";
import type { Signer } from "../line.ts";

/** The specification allows both alphabets. */
const base64 = z.string().regex(/^[\w+/-]*={0,2}$/);
const MOST_SIGNATURES = 32;

const envelopeSchema = z.object({
  payloadType: z.string(),
  payload: base64,
  signatures: z.array(z.object({ keyid: z.string().optional(), sig: base64 })).max(MOST_SIGNATURES),
});

export type Envelope = z.infer<typeof envelopeSchema>;

/** What a signature covers. Its start differs from a record's, so neither's signature passes for the other's. */
export function preAuthenticationEncoding(payloadType: string, payload: Buffer): Buffer {
  const start = `DSSEv1 ${Buffer.byteLength(payloadType)} ${payloadType} ${payload.length} `;
  return Buffer.concat([Buffer.from(start), payload]);
}

export async function signEnvelope(payloadType: string, payload: Buffer, signer: Signer): Promise<Envelope> {
  const signature = await signer.sign(preAuthenticationEncoding(payloadType, payload));
  return {
    payloadType,
    payload: payload.toString("base64"),
    signatures: [{ keyid: keyText(signer.key), sig: signature.toString("base64") }],
  };
}

export function asEnvelope(value: unknown): Envelope | undefined {
  return envelopeSchema.safeParse(value).data;
}

/** The keys that the envelope says have signed it. Nothing vouches for these. */
export function hintedKeys({ signatures }: Envelope): string[] {
  return signatures.flatMap(({ keyid }) => /^ed25519:([\w-]{43})$/.exec(keyid ?? "")?.[1] ?? []);
}

/** The payload, and the first of `keys` that signed it. */
export function openEnvelope(envelope: Envelope, keys: string[]): { payload: Buffer; key: string } | undefined {
  const payload = Buffer.from(envelope.payload, "base64");
  const message = preAuthenticationEncoding(envelope.payloadType, payload);
  const signatures = envelope.signatures.map(({ sig }) => Buffer.from(sig, "base64"));
  const key = keys.find((candidate) => signatures.some((signature) => isSignedBy(candidate, message, signature)));
  return key === undefined ? undefined : { payload, key };
}
