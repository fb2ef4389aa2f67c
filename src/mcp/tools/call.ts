import { type CallToolRequest, CallToolResultSchema, type Result } from "@modelcontextprotocol/sdk/types.js";
import type { Decision, Judge, ToolAction } from "../../core/decision.ts";
import { errorMessage } from "../../core/errors.ts";
import type { JsonObject } from "../../core/json.ts";
import { listsTool, MCP_SEPARATOR } from "../../core/mcp.ts";
import type { Caller } from "../caller.ts";
import { type Journal, UNRECORDED } from "../journal.ts";
import { TIMES } from "../limits.ts";
import { isHashed } from "../names.ts";
import { denial, granted, refusedCall, toolError } from "../refusal.ts";
import { RpcError, sizeOf } from "../rpc.ts";
import type { Server } from "../server.ts";
import { ServerFailure } from "../servers/link.ts";
import { onceMoreIfUnread } from "../servers/upstream.ts";
import type { View } from "../view.ts";

export interface Guard {
  judge: Judge;
  journal: Journal;
}

/** One tool call: listed, pinned, checked against its schema, judged and recorded, and only then sent. */
export class ToolCall {
  private readonly guard: Guard;
  private readonly caller: Caller;
  private readonly values: JsonObject;
  private readonly name: string;
  private readonly view: View;
  private readonly server: Server | undefined;
  /** The server's own name for the tool. */
  private own: string;
  /** Of the definition that the arguments were checked against. */
  private digest: string | undefined;
  private beats = 0;

  constructor({ name, arguments: values = {} }: CallToolRequest["params"], view: View, caller: Caller, guard: Guard) {
    this.guard = guard;
    this.caller = caller;
    // What is judged has to be what is sent, and 1e999 is read as a number but written as null.
    this.values = JSON.parse(JSON.stringify(values));
    this.name = name;
    this.view = view;
    const found = view.locate(name);
    this.server = found?.server;
    this.own = found?.rest ?? name;
  }

  async run(): Promise<Result> {
    const { journal } = this.guard;
    const { server } = this;
    const verdict = await this.decide();
    const event = { via: "mcp", id: journal.nextId(), tool: this.tool } as const;
    const call = { ...event, server: server?.grant.name, arguments: this.values, decision: verdict };
    const decision = await journal.judged({ type: "tool.call", ...call });
    if (decision.effect !== "allow" || !server) return refusedCall(decision);
    try {
      const result = await onceMoreIfUnread(() => this.send(server));
      const outcome = { bytes: sizeOf(result), ...(result.isError === true && { isError: true }) };
      if (await journal.ended({ type: "tool.result", ...event, ...outcome }))
        return this.view.withShownUris(server, result);
      return toolError(`The tool ran, but its result is withheld. ${UNRECORDED.reason}`);
    } catch (error) {
      const reason = this.caller.signal.aborted ? "The client cancelled it." : errorMessage(error);
      await journal.ended({ type: "tool.result", ...event, bytes: 0, isError: true, error: reason });
      if (error instanceof RpcError) throw error;
      return toolError(
        error instanceof ServerFailure ? `${reason} The call may have had its effect. Later calls can work.` : reason,
      );
    }
  }

  /** As rules see it: whole, however the name was shortened for the agent. */
  private get tool(): string {
    return this.server ? this.server.grant.name + MCP_SEPARATOR + this.own : this.name;
  }

  private async decide(): Promise<Decision> {
    const { server } = this;
    if (!server) return denial("mcp", `There is no tool named ${this.name.slice(0, 200)}.`);
    try {
      return (await this.objection(server)) ?? (await this.judge()) ?? granted(server.grant);
    } catch (error) {
      const rule = error instanceof ServerFailure || error instanceof RpcError ? "gateway.server" : "gateway.judge";
      return denial(rule, errorMessage(error).slice(0, 1000));
    }
  }

  private async objection(server: Server): Promise<Decision | undefined> {
    const { grant, catalogue } = server;
    if (isHashed(this.name))
      this.own = this.view.ownName(server, this.name, (await catalogue.current()).tools.keys()) ?? this.own;
    const named = this.own.slice(0, 200);
    if (!listsTool(grant, this.own)) {
      return denial(
        `${grant.rule}.tools`,
        `The policy does not list the tool ${named}.`,
        `Add it to ${grant.rule}.tools in the policy.`,
      );
    }
    const tool = (await catalogue.current()).tools.get(this.own);
    if (!tool) return denial("gateway.server", `The MCP server ${grant.name} has no tool named ${named}.`);
    if (tool.withheld)
      return denial("gateway.pin", `The tool is withheld. ${tool.withheld}`, "Review it with: cordon mcp pins");
    this.digest = tool.digest;
    const mismatch = tool.check.mismatchIn(this.values);
    return mismatch && denial(`gateway.${mismatch.of}`, mismatch.reason);
  }

  /** While a person is asked, progress keeps the client from giving up. */
  private async judge(): Promise<Decision | undefined> {
    const { caller } = this;
    const withdrawal = new AbortController();
    const withdraw = (): void => withdrawal.abort();
    const beat = (): void => {
      if (caller.client.isLeaving) withdraw();
      else caller.progress({ progress: this.beats++, message: "Waiting for a person to approve this call." });
      timer = setTimeout(beat, TIMES.beatMs);
    };
    let timer = setTimeout(beat, TIMES.firstBeatMs);
    if (caller.signal.aborted) withdraw();
    caller.signal.addEventListener("abort", withdraw);
    try {
      const action: ToolAction = { on: "tool", tool: this.tool, arguments: this.values };
      return await this.guard.judge(action, { signal: withdrawal.signal });
    } finally {
      clearTimeout(timer);
      caller.signal.removeEventListener("abort", withdraw);
    }
  }

  private async send({ catalogue }: Server): Promise<Result> {
    const { connection, tools } = await catalogue.current();
    const tool = tools.get(this.own);
    if (!tool || tool.withheld || tool.digest !== this.digest)
      throw new Error("The tool changed while the call waited, so it was not called.");
    const { beats, caller } = this;
    // Progress has to grow, so the server's goes on from the gateway's.
    const progress: Caller["progress"] = ({ progress, total, message }) =>
      caller.progress({ progress: progress + beats, total: total === undefined ? undefined : total + beats, message });
    const request = { method: "tools/call", params: { name: this.own, arguments: this.values } };
    return connection.request(request, { caller: { ...caller, progress }, shape: CallToolResultSchema });
  }
}
