import { type Duplex, Readable } from "node:stream";
import { buffer } from "node:stream/consumers";
import type { Delegation, DelegationRequest, GrantStatus } from "../../core/capability.ts";
import type { RecordedEvent } from "../../core/event.ts";
import type { Envelope } from "../../record/receipt/envelope.ts";
import type { ApplyOptions, ApplyResult } from "../../workspace/apply.ts";
import type { DiffOptions, ListedChange } from "../../workspace/diff.ts";
import type { UndoResult } from "../../workspace/undo.ts";
import type { Driver, PendingApproval, Report, SandboxInfo, SandboxUpdate, SnapshotInfo } from "../driver.ts";
import { invalid, SandboxError } from "../errors.ts";
import { type ApprovalAnswer, type ApprovalHandler, Approver, answerOf } from "./approver.ts";
import type { Capabilities, Policy } from "./catalogue.ts";
import { Command, type CommandFinished } from "./command.ts";
import { CONNECTION_KEYS, type ConnectionOptions, driverFor } from "./connect.ts";
import { checkFiles, type FileLocation, type FileToWrite, pathInside, saveHere } from "./files.ts";
import { type Guarded, guardTool, type Tool } from "./guard.ts";
import { type Abortable, checkKeys } from "./options.ts";
import { type PageOptions, type Paginator, paginate } from "./page.ts";
import { checkPorts, Ports } from "./ports.ts";
import { type RunCommandParams, runCommand } from "./run-command.ts";
import {
  type CreateOptions,
  checkHandleOptions,
  DIFF_KEYS,
  type ForkOptions,
  type GetOptions,
  HANDLE_KEYS,
  type HandleOptions,
  type ListOptions,
  type UpdateOptions,
} from "./sandbox-options.ts";
import { Snapshot } from "./snapshot.ts";
import { type NetworkPolicy, SPEC_KEYS, type SpecOptions, specOf, withNetwork } from "./spec.ts";

/** A sandbox on this machine or on a server. Every call behaves the same in both places. */
export class Sandbox {
  /** What Cordon had to say when it started, such as what will not work inside. */
  readonly notes: string[];
  readonly #driver: Driver;
  readonly #ports = new Ports((port) => this.dial(port));
  readonly #approvers = new Set<Approver>();
  /** The ids of the commands that this handle started detached. */
  readonly #detached: string[] = [];
  #isCreator = false;
  #info: SandboxInfo;
  /** What this handle last gave as `policy.network`. `networkPolicy` replaces only its `allow`. */
  #network: Policy["network"];

  private constructor(driver: Driver, info: SandboxInfo) {
    this.#driver = driver;
    this.#info = info;
    this.notes = info.notes ?? [];
  }

  /** With no `project` or `source`, the workspace is empty, no cordon.yaml is read, and `stop` deletes the files. */
  static async create(options: CreateOptions = {}): Promise<Sandbox> {
    checkKeys(options, [...SPEC_KEYS, ...HANDLE_KEYS, ...CONNECTION_KEYS]);
    return Sandbox.#start(await driverFor(options), options);
  }

  /** Starts a sandbox from another's files. */
  static async fork(options: { sourceSandbox: string } & ForkOptions & ConnectionOptions): Promise<Sandbox> {
    const { sourceSandbox, ...rest } = options;
    if (!sourceSandbox) throw invalid("sourceSandbox", "It is missing.");
    return Sandbox.create({ ...rest, from: sourceSandbox });
  }

  /** By name or id. It may have stopped, or have been started by `cordon run`. */
  static async get(which: GetOptions | string): Promise<Sandbox> {
    const options = typeof which === "string" ? { name: which } : which;
    checkKeys(options, ["name", "sandboxId", ...HANDLE_KEYS, ...CONNECTION_KEYS]);
    checkHandleOptions(options);
    const { name, sandboxId = name } = options as { name?: string; sandboxId?: string };
    if (!sandboxId) throw invalid("name", "It is missing.");
    const driver = await driverFor(options);
    return new Sandbox(driver, await driver.get(sandboxId, { signal: options.signal })).#attach(options);
  }

  /** The running sandbox of that name, or else a new one. */
  static async getOrCreate(
    options: CreateOptions & { onCreate?: (sandbox: Sandbox) => void | Promise<void> } = {},
  ): Promise<Sandbox> {
    checkKeys(options, ["onCreate", ...SPEC_KEYS, ...HANDLE_KEYS, ...CONNECTION_KEYS]);
    checkHandleOptions(options);
    const { name, signal, onCreate } = options;
    const driver = await driverFor(options);
    const all = name === undefined ? [] : await driver.list({ signal });
    const live = all.find((info) => info.name === name && info.status === "running");
    return live ? new Sandbox(driver, live).#attach(options) : Sandbox.#start(driver, options, onCreate);
  }

  /** Newest first. */
  static async list(options: ListOptions = {}): Promise<Paginator<"sandboxes", SandboxInfo>> {
    checkKeys(options, ["tags", "namePrefix", "status", "removed", "limit", "cursor", "signal", ...CONNECTION_KEYS]);
    const { tags = {}, namePrefix = "", status, removed, signal } = options;
    const isWanted = (info: SandboxInfo): boolean =>
      (info.name ?? info.id).startsWith(namePrefix) &&
      info.status === (status ?? info.status) &&
      Object.entries(tags).every(([key, value]) => info.tags[key] === value);
    return paginate(
      "sandboxes",
      (await (await driverFor(options)).list({ removed, signal })).filter(isWanted),
      options,
    );
  }

  static async #start(
    driver: Driver,
    options: SpecOptions & HandleOptions,
    onCreate?: (sandbox: Sandbox) => void | Promise<void>,
  ): Promise<Sandbox> {
    checkHandleOptions(options);
    const spec = specOf(options);
    options.signal?.throwIfAborted();
    const sandbox = new Sandbox(driver, await driver.create(spec, { signal: options.signal }));
    sandbox.#isCreator = true;
    if (typeof spec.policy === "object") sandbox.#network = structuredClone(spec.policy?.network);
    try {
      await sandbox.#attach(options);
      await onCreate?.(sandbox);
      return sandbox;
    } catch (error) {
      await sandbox.stop().catch(() => {});
      throw error;
    }
  }

  async #attach({ ports = [], onApproval }: HandleOptions): Promise<this> {
    if (this.status !== "running") return this;
    await this.#ports.set(ports);
    if (onApproval) this.onApproval(onApproval);
    return this;
  }

  /** The run's id, as the `cordon` command takes it. */
  get sandboxId(): string {
    return this.#info.id;
  }

  /** Its id, if it was given no name. */
  get name(): string {
    return this.#info.name ?? this.#info.id;
  }

  /** As last seen. `refresh` looks again. */
  get status(): SandboxInfo["status"] {
    return this.#info.status;
  }

  /** The workspace's path inside. */
  get cwd(): string {
    return this.#info.cwd;
  }

  get tags(): Record<string, string> {
    return this.#info.tags;
  }

  get createdAt(): Date {
    return new Date(this.#info.createdAt);
  }

  get expiresAt(): Date | undefined {
    return this.#info.expiresAt === undefined ? undefined : new Date(this.#info.expiresAt);
  }

  get routes(): { port: number; url: string }[] {
    return this.#ports.routes;
  }

  async refresh({ signal }: Abortable = {}): Promise<SandboxInfo> {
    this.#info = await this.#driver.get(this.sandboxId, { signal });
    return this.#info;
  }

  /** No shell reads the arguments. A command that fails is no error: look at `exitCode`. */
  runCommand(cmd: string, args?: string[], options?: Abortable & { timeoutMs?: number }): Promise<CommandFinished>;
  runCommand(params: RunCommandParams & { detached: true }): Promise<Command>;
  runCommand(params: RunCommandParams & { detached?: false }): Promise<CommandFinished>;
  runCommand(params: RunCommandParams): Promise<Command>;
  async runCommand(first: string | RunCommandParams, args?: string[], options?: object): Promise<Command> {
    this.#expectAsks();
    const params = typeof first === "string" ? { ...options, cmd: first, args } : first;
    const command = await runCommand(this.#driver, this.sandboxId, params);
    if (params.detached) {
      this.#detached.push(command.cmdId);
      for (const approver of this.#approvers) approver.outlast(command.cmdId);
    }
    return command;
  }

  async getCommand(cmdId: string, { signal }: Abortable = {}): Promise<Command> {
    const info = await this.#driver.getCommand(this.sandboxId, cmdId, { signal });
    return new Command({ driver: this.#driver, sandboxId: this.sandboxId, info });
  }

  /** Makes the folders above them too. Like every file call it acts inside, so no link leads it out. */
  async writeFiles(files: FileToWrite[], { signal }: Abortable = {}): Promise<void> {
    checkFiles(files);
    for (const { path, content, mode } of files) {
      const bytes = typeof content === "string" ? Buffer.from(content) : content;
      await this.#driver.writeFile(this.sandboxId, path, bytes, { mode, signal });
    }
  }

  /** Null if there is no such file. */
  async readFile(file: FileLocation, { signal }: Abortable = {}): Promise<Readable | null> {
    const content = await this.#driver.readFile(this.sandboxId, pathInside(file), { signal });
    return content ? Readable.from(content, { objectMode: false }) : null;
  }

  async readFileToBuffer(file: FileLocation, options?: Abortable): Promise<Buffer | null> {
    const content = await this.readFile(file, options);
    return content && buffer(content);
  }

  /** Copies a file to this machine, and resolves to its path here. */
  async downloadFile(
    source: FileLocation,
    destination: FileLocation,
    options: Abortable & { mkdirRecursive?: boolean } = {},
  ): Promise<string | null> {
    const content = await this.readFile(source, options);
    return content && saveHere(content, destination, options).finally(() => content.destroy());
  }

  mkDir(path: string, { signal }: Abortable = {}): Promise<void> {
    return this.#driver.mkDir(this.sandboxId, path, { signal });
  }

  /** A URL on this machine's loopback that leads to one of `ports`, for as long as this process lives. */
  domain(port: number): string {
    const route = this.routes.find((candidate) => candidate.port === port);
    if (route) return route.url;
    if (this.status !== "running") throw new SandboxError("not_running", `Sandbox ${this.name} has stopped.`);
    throw invalid("port", `${port} is not among ports.`, `Give ports: [${port}] to create, get or update.`);
  }

  /** A connection to any port inside. */
  dial(port: number, { signal }: Abortable = {}): Promise<Duplex> {
    return this.#driver.dial(this.sandboxId, port, { signal });
  }

  /** Saves the files, and no processes. The sandbox goes on. */
  async snapshot(options: Abortable = {}): Promise<Snapshot> {
    checkKeys(options, ["signal"]);
    return new Snapshot(this.#driver, await this.#driver.snapshot(this.sandboxId, { signal: options.signal }));
  }

  async listSnapshots(options: PageOptions & Abortable = {}): Promise<Paginator<"snapshots", SnapshotInfo>> {
    const all = await this.#driver.snapshots({ signal: options.signal });
    const own = all.filter(({ sandboxId }) => sandboxId === this.sandboxId);
    return paginate("snapshots", own, options);
  }

  /** Starts a sandbox from this one's files. */
  async fork(options: ForkOptions = {}): Promise<Sandbox> {
    checkKeys(options, [...SPEC_KEYS, ...HANDLE_KEYS]);
    return Sandbox.#start(this.#driver, { ...options, from: this.sandboxId });
  }

  /** Changes the live sandbox, and resolves to notes on what that did. */
  async update(changes: UpdateOptions, { signal }: Abortable = {}): Promise<string[]> {
    checkKeys(changes, ["policy", "networkPolicy", "allow", "grant", "extendTimeout", "ports"]);
    const { networkPolicy, ports, ...update } = changes;
    if (ports !== undefined) checkPorts(ports);
    if (networkPolicy !== undefined)
      update.policy = withNetwork({ network: this.#network, ...update.policy }, networkPolicy);
    const isEmpty = Object.values(update).every((value) => value === undefined);
    const notes = isEmpty ? [] : await this.#driver.update(this.sandboxId, update as SandboxUpdate, { signal });
    if (update.policy?.network) this.#network = structuredClone(update.policy.network);
    if (ports) await this.#ports.set(ports);
    if (update.extendTimeout) await this.refresh({ signal });
    return notes;
  }

  async updateNetworkPolicy(networkPolicy: NetworkPolicy, options?: Abortable): Promise<NetworkPolicy> {
    await this.update({ networkPolicy }, options);
    return networkPolicy;
  }

  /** Adds hosts or presets, as `cordon allow` does. */
  allow(entries: string | string[], options?: Abortable): Promise<string[]> {
    return this.update({ allow: [entries].flat() }, options);
  }

  async extendTimeout(milliseconds: number, options?: Abortable): Promise<void> {
    await this.update({ extendTimeout: milliseconds }, options);
  }

  /** The record so far. With `follow`, it goes on until the sandbox has stopped. */
  async *events(options: Abortable & { after?: number; follow?: boolean } = {}): AsyncGenerator<RecordedEvent> {
    checkKeys(options, ["after", "follow", "signal"]);
    yield* this.#driver.events(this.sandboxId, options);
  }

  /**
   * Calls `handler` for each action that waits for a person. Returns a function that ends this. It keeps the process
   * alive while a detached command runs, and on a handle from `get` until the sandbox has stopped.
   */
  onApproval(handler: ApprovalHandler): () => void {
    checkHandleOptions({ onApproval: handler });
    const approver = new Approver(this.#driver, this.sandboxId, handler, !this.#isCreator);
    for (const command of this.#detached) approver.outlast(command);
    this.#approvers.add(approver);
    return () => {
      this.#approvers.delete(approver);
      approver.close();
    };
  }

  approvals({ signal }: Abortable = {}): Promise<PendingApproval[]> {
    return this.#driver.approvals(this.sandboxId, { signal });
  }

  async answer(approval: string, answer: NonNullable<ApprovalAnswer>, { signal }: Abortable = {}): Promise<void> {
    await this.#driver.answer(approval, answerOf(answer), { signal });
  }

  /**
   * Puts the policy's `tool` rules in front of one of the application's own functions. Each call is recorded, may wait
   * for a person, and throws `DeniedError` if it is refused. The function still runs in this process.
   */
  guard<T extends Tool>(tool: T): Guarded<T>;
  guard<T extends Tool>(name: string, tool: T): Guarded<T>;
  guard(first: string | Tool, tool?: Tool): unknown {
    const context = { driver: this.#driver, id: this.sandboxId, onCall: () => this.#expectAsks() };
    return typeof first === "string" ? guardTool(context, tool as Tool, first) : guardTool(context, first);
  }

  /** Adds capabilities, as a policy has them, and resolves to their grants. Later commands get their variables. */
  async grant(capabilities: Capabilities, options?: Abortable): Promise<GrantStatus[]> {
    await this.update({ grant: capabilities }, options);
    return (await this.grants(options)).filter(({ id }) => Object.hasOwn(capabilities, id));
  }

  grants({ signal }: Abortable = {}): Promise<GrantStatus[]> {
    return this.#driver.grants(this.sandboxId, { signal });
  }

  /** Makes a narrower grant. A command that is run with `grants: [its id]` holds nothing else. */
  async delegate(request: DelegationRequest, { signal }: Abortable = {}): Promise<Delegation> {
    checkKeys(request, ["from", "bounds", "expires", "uses"]);
    return this.#driver.delegate(this.sandboxId, request, { signal });
  }

  /** Ends a grant and all below it, and resolves to their ids. */
  revoke(grant: string, { signal }: Abortable = {}): Promise<string[]> {
    return this.#driver.revoke(this.sandboxId, grant, { signal });
  }

  async changes(options: DiffOptions & Abortable = {}): Promise<ListedChange[]> {
    checkKeys(options, DIFF_KEYS);
    return this.#driver.changes(this.sandboxId, options);
  }

  /** A patch that `git apply` takes. For a large one, or files that are not in UTF-8, use `diffStream`. */
  async diff(options?: DiffOptions & Abortable): Promise<string> {
    return (await buffer(this.diffStream(options))).toString();
  }

  diffStream(options: DiffOptions & Abortable = {}): Readable {
    checkKeys(options, DIFF_KEYS);
    return Readable.from(this.#driver.diff(this.sandboxId, options), { objectMode: false });
  }

  /** Brings the changes into the project. */
  async apply(options: Omit<ApplyOptions, "beforeEffect"> & Abortable = {}): Promise<ApplyResult> {
    checkKeys(options, ["paths", "conflicts", "commits", "signal"]);
    return this.#driver.apply(this.sandboxId, options);
  }

  undo({ signal }: Abortable = {}): Promise<UndoResult> {
    return this.#driver.undo(this.sandboxId, { signal });
  }

  report({ signal }: Abortable = {}): Promise<Report> {
    return this.#driver.report(this.sandboxId, { signal });
  }

  /** A signed statement about the sandbox, once it has stopped. */
  receipt({ signal }: Abortable = {}): Promise<Envelope> {
    return this.#driver.receipt(this.sandboxId, { signal });
  }

  /** The record stays, and so do the changes to a project. It may be called again. */
  async stop({ signal }: Abortable = {}): Promise<SandboxInfo> {
    this.#detach();
    this.#info = await this.#driver.stop(this.sandboxId, { signal });
    return this.#info;
  }

  /** Stops it and deletes its files, applied or not. The record stays. */
  async delete(options: Abortable = {}): Promise<void> {
    checkKeys(options, ["signal"]);
    this.#detach();
    await this.#driver.remove(this.sandboxId, { signal: options.signal });
    this.#info = { ...this.#info, status: "stopped" };
  }

  async [Symbol.asyncDispose](): Promise<void> {
    if (this.status === "running") await this.stop();
  }

  toJSON(): SandboxInfo {
    return this.#info;
  }

  #expectAsks(): void {
    for (const approver of this.#approvers) approver.expect();
  }

  #detach(): void {
    this.#ports.close();
    for (const approver of this.#approvers) approver.close();
    this.#approvers.clear();
  }
}
