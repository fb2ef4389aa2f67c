/** What a workload can make the gateway hold or write. Times are in milliseconds. */
export interface GatewayLimits {
  /** Allowed connections at once, from the lookup to the last byte. */
  openConnections: number;
  /** Refused connections that wait to be told why. More are reset at once. */
  waitingRefusals: number;
  allowedNames: number;
  refusedNames: number;
  /** Allowed connections in one run. Each is recorded, so this is what bounds the record. */
  recordedConnections: number;
  /** Requests at once, over all connections. */
  openRequests: number;
  /** Allowed requests in one run. */
  recordedRequests: number;
  /** Different events of each other kind: allowed names, refused names, refused connections, refused requests. */
  distinctEvents: number;
  /** How often the same refused connection is recorded before it is only counted. */
  repeatedRefusals: number;
  /** From the first byte of a TLS hello to its last. */
  helloTime: number;
  /** How long a refused client has to show which protocol it speaks, and then to read the answer. */
  refusalTime: number;
  dialTime: number;
  /** From the first byte of a request's head to its last. */
  headTime: number;
  /** How long a connection whose requests are judged may go without one. */
  idleTime: number;
}

export const DEFAULT_LIMITS: GatewayLimits = {
  openConnections: 1024,
  waitingRefusals: 256,
  allowedNames: 16_384,
  refusedNames: 4096,
  recordedConnections: 250_000,
  openRequests: 2048,
  recordedRequests: 500_000,
  distinctEvents: 2000,
  repeatedRefusals: 5,
  helloTime: 10_000,
  refusalTime: 1500,
  dialTime: 30_000,
  headTime: 30_000,
  idleTime: 600_000,
};
