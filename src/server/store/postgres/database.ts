import { Client, type ClientConfig, DatabaseError, Pool, type QueryResultRow } from "pg";
import { errorMessage } from "../../../core/errors.ts";
import type { Log } from "../../../core/log.ts";
import { SandboxError } from "../../../sdk/errors.ts";

const CONNECT_MS = 5000;
const QUERY_MS = 60_000;
const MOST_CONNECTIONS = 10;
/** SQLSTATE classes of a connection or a login that failed, a missing database, a lack of resources, and a server that is going down. */
const PASSING = /^(08|28|3D|53|57)/;

export type Query = <Row extends QueryResultRow>(text: string, values?: unknown[]) => Promise<Row[]>;

/** Connections to Postgres. An outage is `unavailable` to a caller, and its cause is logged. */
export class Database {
  queries = 0;
  private readonly config: ClientConfig;
  private readonly pool: Pool;
  private readonly log: Log;

  constructor(url: string, log: Log, { connections = MOST_CONNECTIONS, queryTime = QUERY_MS } = {}) {
    this.config = {
      connectionString: url,
      application_name: "cordon",
      connectionTimeoutMillis: CONNECT_MS,
      query_timeout: queryTime,
      // A server that stalls within a transaction must not keep its locks from the others.
      idle_in_transaction_session_timeout: QUERY_MS,
      keepAlive: true,
    };
    this.log = log;
    // A lost connection fails its next query, and is then replaced.
    this.pool = new Pool({ ...this.config, max: connections })
      .on("error", () => {})
      .on("connect", (client) => client.on("error", () => {}));
  }

  readonly query: Query = (text, values) => this.explained(this.pool.query(text, values)).then(({ rows }) => rows);

  async transaction<T>(work: (query: Query) => Promise<T>, mode: string = ""): Promise<T> {
    const client = await this.explained(this.pool.connect());
    const query: Query = (text, values) => this.explained(client.query(text, values)).then(({ rows }) => rows);
    try {
      await query(`begin ${mode}`);
      const result = await work(query);
      await query("commit");
      client.release();
      return result;
    } catch (error) {
      // Closing the connection rolls back, whatever state it is in.
      client.release(true);
      throw error;
    }
  }

  /** A connection outside the pool, on which `text` has run. */
  async session(text: string, values: unknown[]): Promise<Client> {
    const client = new Client(this.config).on("error", () => {});
    try {
      await this.explained(client.connect().then(() => client.query(text, values)));
      return client;
    } catch (error) {
      void client.end().catch(() => {});
      throw error;
    }
  }

  close(): Promise<void> {
    return this.pool.end();
  }

  private explained<T>(step: Promise<T>): Promise<T> {
    this.queries++;
    return step.catch((cause: unknown) => {
      if (cause instanceof DatabaseError && !PASSING.test(cause.code ?? "")) throw cause;
      this.log(`the database: ${errorMessage((cause as AggregateError).errors?.[0] ?? cause)}`);
      throw new SandboxError("unavailable", "The server's database cannot be reached.", {
        remedy: "Try again.",
        cause,
      });
    });
  }
}
