import { randomUUID } from "node:crypto";
import { CordonError, errorMessage } from "../../../core/errors.ts";
import type { Log } from "../../../core/log.ts";
import { SandboxError } from "../../../sdk/errors.ts";
import type { Role } from "../../auth/roles.ts";
import type { Duty, Slot, Store, StoredToken } from "../store.ts";
import { PostgresArchive } from "./archive.ts";
import { Database } from "./database.ts";
import { LOCKS, migrate } from "./migrations.ts";
import { LIVE_SERVERS, Presence } from "./presence.ts";

interface TokenRow {
  id: string;
  hash: string;
  tenant: string;
  user: string;
  roles: Role[];
  created_at: Date;
  expires_at: Date | null;
  revoked_at: Date | null;
}

/** For any number of servers. */
export class PostgresStore implements Store {
  readonly archive: PostgresArchive;
  readonly database: Database;
  private readonly presence: Presence;
  /** Slots whose release the database may have missed. */
  private readonly unreleased = new Set<string>();

  private constructor(database: Database) {
    this.database = database;
    this.presence = new Presence(database);
    this.archive = new PostgresArchive(database, this.presence);
  }

  static async open(url: string, log: Log): Promise<PostgresStore> {
    let isOpen = false;
    const database = new Database(url, (line) => isOpen && log(line));
    try {
      await migrate(database);
    } catch (error) {
      await database.close();
      if (error instanceof CordonError && !(error instanceof SandboxError)) throw error;
      const cause = error instanceof SandboxError ? error.cause : error;
      throw new CordonError(
        `Cannot use the database: ${errorMessage((cause as AggregateError).errors?.[0] ?? cause)}`,
        {
          remedy: "Check its URL, that it is running, and that its user can create tables.",
        },
      );
    }
    isOpen = true;
    return new PostgresStore(database);
  }

  serverId(): Promise<number> {
    return this.presence.id();
  }

  async addToken({ id, hash, tenant, user, roles, createdAt, expiresAt }: StoredToken): Promise<void> {
    const values = [id, hash, tenant, user, roles, createdAt, expiresAt];
    await this.database.query("insert into cordon_tokens values ($1, $2, $3, $4, $5, $6, $7)", values);
  }

  async token(id: string): Promise<StoredToken | undefined> {
    return (await this.database.query<TokenRow>("select * from cordon_tokens where id = $1", [id])).map(tokenOf)[0];
  }

  async tokens(): Promise<StoredToken[]> {
    return (await this.database.query<TokenRow>("select * from cordon_tokens order by created_at")).map(tokenOf);
  }

  async revokeToken(id: string): Promise<boolean> {
    const text = "update cordon_tokens set revoked_at = coalesce(revoked_at, now()) where id = $1 returning id";
    return (await this.database.query(text, [id])).length > 0;
  }

  async takeSlot(tenant: string, most: number): Promise<Slot | undefined> {
    const [id, server] = [randomUUID(), await this.presence.id()];
    await this.releaseSlots();
    const taken = await this.database
      .transaction(async (query) => {
        await query("select pg_advisory_xact_lock($1, hashtext($2))", [LOCKS.quota, tenant]);
        // The rows of a server that seems dead stay, because it may only be reconnecting. A run that waits for a
        // takeover counts too.
        return query(
          `insert into cordon_slots select $1, $2, $3
           where (select count(*) from cordon_slots where tenant = $2 and server in ${LIVE_SERVERS})
             + (select count(*) from cordon_holds where tenant = $2 and state = 'live'
               and (replica is null or replica not in ${LIVE_SERVERS})) < $4 returning id`,
          [id, tenant, server, most],
        );
      })
      .catch((error: unknown) => {
        this.unreleased.add(id);
        throw error;
      });
    if (taken.length === 0) return undefined;
    return {
      release: () => {
        this.unreleased.add(id);
        return this.releaseSlots().catch(() => {});
      },
    };
  }

  async takeDuty(tenant: string, run: string, user: string, duty: Duty): Promise<boolean> {
    const [row] = await this.database.query<{ duty: Duty }>(
      `insert into cordon_duties as held values ($1, $2, $3, $4)
       on conflict (tenant, run, "user") do update set duty = held.duty returning duty`,
      [tenant, run, user, duty],
    );
    return row?.duty === duty;
  }

  async runners(tenant: string, run: string): Promise<string[]> {
    const text = `select "user" from cordon_duties where tenant = $1 and run = $2 and duty = 'runner'`;
    return (await this.database.query<{ user: string }>(text, [tenant, run])).map(({ user }) => user);
  }

  async forgetRun(tenant: string, run: string): Promise<void> {
    await this.database.query(
      `with ended as (select where not exists (select from cordon_holds where tenant = $1 and run = $2 and state <> 'ended')),
         duties as (delete from cordon_duties where tenant = $1 and run = $2 and exists (table ended)),
         holds as (delete from cordon_holds where tenant = $1 and run = $2 and state = 'ended')
       delete from cordon_runs where tenant = $1 and id = $2 and exists (table ended)`,
      [tenant, run],
    );
  }

  async check(): Promise<void> {
    await this.presence.id();
    await this.releaseSlots();
    await this.database.query("select 1");
  }

  async close(): Promise<void> {
    await this.presence.close();
    await this.database.close();
  }

  private async releaseSlots(): Promise<void> {
    const ids = [...this.unreleased];
    if (ids.length > 0) await this.database.query("delete from cordon_slots where id = any($1)", [ids]);
    for (const id of ids) this.unreleased.delete(id);
  }
}

function tokenOf({ created_at: created, expires_at: expires, revoked_at: revoked, ...rest }: TokenRow): StoredToken {
  return {
    ...rest,
    createdAt: created.toISOString(),
    ...(expires && { expiresAt: expires.toISOString() }),
    ...(revoked && { revokedAt: revoked.toISOString() }),
  };
}
