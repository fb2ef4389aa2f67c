import type { GatewayLimits } from "./limits.ts";

/** 198.18.0.0/15 as 512 blocks of 254: some clients take an address that ends in 0 or 255 for a broadcast. */
const BLOCK_SIZE = 254;
const SLOTS = 512 * BLOCK_SIZE;

/**
 * Gives each name an address that means only that name. Allowed and refused names age out apart,
 * so that no number of refused ones can take an allowed one's address away.
 */
export class NameTable {
  private readonly limits: GatewayLimits;
  /** Name to address, the least recently used first. */
  private readonly allowed = new Map<string, string>();
  private readonly refused = new Map<string, string>();
  private readonly names = new Map<string, string>();
  private slot = 0;

  constructor(limits: GatewayLimits) {
    this.limits = limits;
  }

  addressOf(name: string, isAllowed: boolean): string {
    const address = this.allowed.get(name) ?? this.refused.get(name) ?? this.freeAddress();
    this.allowed.delete(name);
    this.refused.delete(name);
    const pool = isAllowed ? this.allowed : this.refused;
    pool.set(name, address);
    this.names.set(address, name);
    for (const [oldName, oldAddress] of pool) {
      if (pool.size <= (isAllowed ? this.limits.allowedNames : this.limits.refusedNames)) break;
      pool.delete(oldName);
      this.names.delete(oldAddress);
    }
    return address;
  }

  nameOf(address: string): string | undefined {
    return this.names.get(address);
  }

  /** Moves the refused names that a wider policy now allows. */
  promote(isAllowed: (name: string) => boolean): void {
    for (const name of [...this.refused.keys()].filter(isAllowed)) this.addressOf(name, true);
  }

  /** Goes round the whole range before it uses an address again, since a client may have kept one. */
  private freeAddress(): string {
    for (;;) {
      // Slot 0 is the sandbox's own address.
      this.slot = (this.slot % (SLOTS - 1)) + 1;
      const block = Math.floor(this.slot / BLOCK_SIZE);
      const address = `198.${18 + (block >> 8)}.${block & 0xff}.${(this.slot % BLOCK_SIZE) + 1}`;
      if (!this.names.has(address)) return address;
    }
  }
}
