/** A setting that the policy does not carry over as it was. */
export interface Finding {
  /** Such as `filesystem.denyRead[2]`. */
  setting: string;
  /** `wider` if the policy may allow something that the setting forbade. */
  effect: "wider" | "narrower" | "none";
  reason: string;
}

export function describeFinding({ setting, effect, reason }: Finding): string {
  return `${{ wider: "WIDER", narrower: "narrower", none: "not needed" }[effect]}: ${setting}: ${reason}`;
}
