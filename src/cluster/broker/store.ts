import { setTimeout as sleep } from "node:timers/promises";
import type { Client, QueryResultRow } from "pg";
import type { KeptGrant } from "../../broker/ledger.ts";
import { CordonError, errorCode, errorMessage } from "../../core/errors.ts";
import type { Log } from "../../core/log.ts";
import { waitAtMost } from "../../core/wait.ts";
import { Database } from "../../server/store/postgres/database.ts";
import { migrate } from "../../server/store/postgres/migrations.ts";
import { pauseAfter } from "../back-off.ts";
import { BROKER_MIGRATIONS } from "./migrations.ts";

const CHANNEL = "cordon_broker";
const QUERY_MS = 5000;
const UNIQUE_VIOLATION = "23505";
export const NO_DATABASE = "The broker's database cannot be reached.";

/** One link's hold on a run. A run has one at a time, and the database takes writes from no other. */
export interface Tenure {
  run: string;
  session: string;
}

export interface Claim extends Tenure {
  tenant: string;
  namespace: string;
  /** Its uid. */
  pod: string;
  supervisor: string;
  isAgain: boolean;
}

export interface TenureWatcher {
  held(): Tenure[];
  lost(session: string): void;
}

/** The runs and grants of all of a cluster's brokers. */
export class GrantStore {
  private readonly database: Database;
  private readonly log: Log;
  private listening: Client | undefined;
  private isClosed = false;

  constructor(url: string, log: Log) {
    this.database = new Database(url, log);
    this.log = log;
  }

  get isReachable(): boolean {
    return this.listening !== undefined;
  }

  /** From then on, `watcher` hears of each of its sessions that another has replaced. */
  async start(watcher: TenureWatcher): Promise<void> {
    await migrate(this.database, "cordon_broker_migrations", BROKER_MIGRATIONS);
    await this.listen(watcher);
  }

  /** Ends the run's last tenure, and resolves to the grants as that left them. */
  async claim({ run, session, tenant, namespace, pod, supervisor, isAgain }: Claim): Promise<KeptGrant[]> {
    const claimed = await this.query(
      `with claimed as (
         insert into cordon_broker_runs as held (id, session, tenant, namespace, pod, supervisor)
         select $1, $2, $3, $4, $5, $6 where not $7 or exists (select from cordon_broker_runs where id = $1)
         on conflict (id) do update set session = $2, supervisor = $6, revision = 0
         where held.tenant = $3 and held.pod = $5 and (not $7 or held.supervisor = $6)
         returning id, xmax <> 0 as was_held)
       select case when was_held then pg_notify('${CHANNEL}', id) end from claimed`,
      [run, session, tenant, namespace, pod, supervisor, isAgain],
    );
    if (claimed.length === 0)
      throw new CordonError("The run has ended, or has another Pod or another replica.", { code: "conflict" });
    // A statement of its own sees a write that the first had to wait for.
    const rows = await this.query<Omit<KeptGrant, "expiresAt"> & { expiresAt: number | null }>(
      `select id, token, bounds, expires_at as "expiresAt", used, spent, is_revoked as "isRevoked"
       from cordon_broker_grants where run = $1 order by (string_to_array(id, '/'))[2:]::integer[]`,
      [run],
    );
    return rows.map((row) => ({ ...row, expiresAt: row.expiresAt ?? Infinity }));
  }

  /** False if the tenure has ended. A write that arrives after one of a higher `revision` changes nothing. */
  async write({ run, session }: Tenure, revision: number, grants: KeptGrant[]): Promise<boolean> {
    const rows = await this.query(
      `with held as (
         update cordon_broker_runs set revision = $3
         where id = $1 and session = $2 and revision < $3 returning id),
       written as (
         insert into cordon_broker_grants
         select held.id, one.* from held, json_to_recordset($4) as one (id text, token text, bounds json,
           "expiresAt" double precision, used double precision, spent double precision, "isRevoked" boolean)
         on conflict (run, id) do update
         set used = excluded.used, spent = excluded.spent, is_revoked = excluded.is_revoked)
       select from held`,
      [run, session, revision, JSON.stringify(grants)],
    );
    return rows.length > 0;
  }

  /** Revokes all. The rows stay as long as the Pod, so that its token cannot start the same grants afresh. */
  async end({ run, session }: Tenure): Promise<void> {
    await this.query(
      `with ended as (
         update cordon_broker_runs set session = gen_random_uuid() where id = $1 and session = $2 returning id)
       update cordon_broker_grants set is_revoked = true where run in (select id from ended)`,
      [run, session],
    );
  }

  async forget(pod: string): Promise<void> {
    await this.query("delete from cordon_broker_runs where pod = $1", [pod]);
  }

  /** For Pods that went while no broker watched. A young row's Pod may be newer than the list. */
  async forgetAllBut(namespace: string, pods: string[]): Promise<void> {
    await this.query(
      `delete from cordon_broker_runs
       where namespace = $1 and pod <> all($2) and created_at < now() - interval '10 minutes'`,
      [namespace, pods],
    );
  }

  async close(): Promise<void> {
    this.isClosed = true;
    await Promise.all([this.listening?.end(), this.database.close()]);
  }

  private async listen(watcher: TenureWatcher): Promise<void> {
    const client = await this.database.session(`listen ${CHANNEL}`, []);
    if (this.isClosed) return client.end();
    this.listening = client;
    const check = (tenures: Tenure[]): void => {
      this.endedOf(tenures).then(
        (sessions) => sessions.forEach(watcher.lost),
        // The next connection checks them all.
        () => client.end().catch(() => {}),
      );
    };
    client.on("notification", ({ payload }) => check(watcher.held().filter(({ run }) => run === payload)));
    client.once("end", async () => {
      this.listening = undefined;
      for (let tries = 0; !this.isClosed && !this.listening; tries++) {
        await sleep(pauseAfter(tries), undefined, { ref: false });
        await this.listen(watcher).catch(() => {});
      }
    });
    check(watcher.held());
  }

  private async endedOf(tenures: Tenure[]): Promise<string[]> {
    if (tenures.length === 0) return [];
    const rows = await this.query<{ session: string }>("select session from cordon_broker_runs where id = any($1)", [
      tenures.map(({ run }) => run),
    ]);
    const current = new Set(rows.map(({ session }) => session));
    return tenures.map(({ session }) => session).filter((session) => !current.has(session));
  }

  private async query<Row extends QueryResultRow>(text: string, values: unknown[]): Promise<Row[]> {
    try {
      const rows = await waitAtMost(this.database.query<Row>(text, values), QUERY_MS);
      if (!rows) throw new Error("it did not answer in time");
      return rows;
    } catch (cause) {
      if (errorCode(cause) === UNIQUE_VIOLATION)
        throw new CordonError("This Pod has served another run.", { code: "conflict" });
      if (!(cause instanceof CordonError)) this.log(`the database: ${errorMessage(cause)}`);
      throw new CordonError(NO_DATABASE, { remedy: "Try again.", code: "unavailable" });
    }
  }
}
