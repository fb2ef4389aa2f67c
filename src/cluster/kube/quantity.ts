const QUANTITY = /^\+?(\d+(?:\.\d*)?|\.\d+)(?:([KMGTPE])i|([numkMGTPE])|[eE]([+-]?\d+))?$/;
const EXPONENTS: Record<string, number> = { n: -9, u: -6, m: -3, k: 3, M: 6, G: 9, T: 12, P: 15, E: 18 };

/** A resource's amount as Kubernetes writes it, such as `512Mi` or `250m`. Undefined for anything else. */
export function parseQuantity(text: string | undefined): number | undefined {
  const [, digits, binary, decimal, exponent] = QUANTITY.exec(text ?? "") ?? [];
  if (digits === undefined) return undefined;
  if (binary) return Number(digits) * 1024 ** ("KMGTPE".indexOf(binary) + 1);
  return Number(`${digits}e${decimal ? EXPONENTS[decimal] : (exponent ?? 0)}`);
}

/** Rounded down, since Kubernetes would round up, and past the policy's limit. */
export function cpuQuantity(cpus: number): string {
  const nearest = Math.round(cpus * 1000);
  return `${Math.max(1, nearest / 1000 > cpus ? nearest - 1 : nearest)}m`;
}
