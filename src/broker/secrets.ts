/** A shorter one would be found all over ordinary data. */
const SHORTEST_SCRUBBED = 6;
/** For each capability. Credentials rotate, and the oldest have long expired by then. */
const MOST_KEPT = 64;
const MASK = "*".charCodeAt(0);
const SPACE = " ".charCodeAt(0);

/** Finds a run's credentials in what goes back inside. A mask has the secret's length, so framing stays valid. */
export class Secrets {
  private readonly byOwner = new Map<string, Map<string, Buffer[]>>();
  private forms: Buffer[] = [];
  private longest = 0;

  /** A secret is forgotten only for newer ones of the same owner. */
  keep(secret: string, owner: string): void {
    const kept = this.byOwner.get(owner) ?? new Map<string, Buffer[]>();
    const known = kept.get(secret);
    kept.delete(secret);
    this.byOwner.set(owner, kept.set(secret, known ?? formsOf(secret)));
    if (known) return;
    if (kept.size > MOST_KEPT) kept.delete(kept.keys().next().value as string);
    const all = [...this.byOwner.values()].flatMap((one) => [...one.values()].flat());
    this.forms = [...new Map(all.map((form) => [form.toString("latin1"), form])).values()];
    this.longest = this.forms.reduce((most, form) => Math.max(most, form.length), 0);
  }

  scrub(bytes: Buffer): Buffer {
    return this.mask(bytes, 0, bytes.length).masked;
  }

  scrubText(text: string, encoding: BufferEncoding = "utf8"): string {
    return this.scrub(Buffer.from(text, encoding)).toString(encoding);
  }

  /** Gives back all of a chunk but the end of an unfinished line, which comes with the next, or with the last. */
  stream(): (chunk: Buffer, isLast: boolean) => Buffer {
    let held: Buffer = Buffer.alloc(0);
    // This much of what is held belongs to a secret that began before it.
    let covered = 0;
    return (chunk, isLast) => {
      const bytes = held.length > 0 ? Buffer.concat([held, chunk]) : chunk;
      const cut = isLast ? bytes.length : this.startOfHeld(bytes);
      const { masked, end } = this.mask(bytes, covered, cut);
      held = Buffer.from(bytes.subarray(cut));
      covered = Math.max(0, end - cut);
      return masked.subarray(0, cut);
    };
  }

  /** Masks the secrets that start before `cut`. */
  private mask(bytes: Buffer, covered: number, cut: number): { masked: Buffer; end: number } {
    let copy = covered > 0 ? Buffer.from(bytes).fill(MASK, 0, covered) : undefined;
    let end = covered;
    for (const form of this.forms) {
      for (let at = bytes.indexOf(form); at >= 0 && at < cut; at = bytes.indexOf(form, at + 1)) {
        copy ??= Buffer.from(bytes);
        copy.fill(MASK, at, at + form.length);
        end = Math.max(end, at + form.length);
      }
    }
    return { masked: copy ?? bytes, end };
  }

  /**
   * The workload sees where a stream pauses, and can often choose what a server sends. If only a true start of a
   * secret were held, each pause would confirm a guess at one more byte. So only whole lines are compared.
   */
  private startOfHeld(bytes: Buffer): number {
    const earliest = Math.max(0, bytes.length - this.longest);
    for (let end = bytes.length; end > earliest; end--) {
      if ((bytes[end - 1] as number) < SPACE) return this.startOfPartial(bytes.subarray(0, end));
    }
    return earliest;
  }

  private startOfPartial(bytes: Buffer): number {
    let earliest = bytes.length;
    for (const form of this.forms) {
      const first = form[0] as number;
      let at = bytes.indexOf(first, Math.max(0, bytes.length - form.length + 1));
      while (at >= 0 && at < earliest && form.compare(bytes, at, bytes.length, 0, bytes.length - at) !== 0) {
        at = bytes.indexOf(first, at + 1);
      }
      if (at >= 0) earliest = Math.min(earliest, at);
    }
    return earliest;
  }
}

/** The spellings in which servers echo a value: as it is, in a URL, in JSON, and in Base64 at any offset. */
function formsOf(secret: string): Buffer[] {
  if (secret.length < SHORTEST_SCRUBBED) return [];
  const bytes = Buffer.from(secret);
  const json = JSON.stringify(secret).slice(1, -1);
  const inBase64 = [0, 1, 2].map((offset) => {
    const encoded = Buffer.concat([Buffer.alloc(offset), bytes]).toString("base64");
    return encoded.slice(Math.ceil((offset * 4) / 3), Math.floor(((offset + bytes.length) * 4) / 3));
  });
  const inUrl = encodeURIComponent(bytes.toString());
  const hex = (character: string): string => character.charCodeAt(0).toString(16);
  const texts = [
    secret,
    inUrl,
    inUrl.replace(/%../g, (escaped) => escaped.toLowerCase()),
    inUrl.replaceAll("%2F", "/"),
    inUrl.replaceAll("%20", "+"),
    json,
    // As PHP, Go and .NET write JSON.
    json.replaceAll("/", "\\/"),
    json.replace(/[&<>]/g, (character) => `\\u00${hex(character)}`),
    json.replace(/[&<>+'`]/g, (character) => `\\u00${hex(character).toUpperCase()}`),
    ...inBase64,
    ...inBase64.map((text) => text.replaceAll("+", "-").replaceAll("/", "_")),
  ];
  return [...new Set(texts)].map((text) => Buffer.from(text));
}
