import { type Capability, presetOf } from "../core/capability.ts";
import { errorMessage } from "../core/errors.ts";
import { hasHook } from "../core/hook.ts";
import type { Policy, ToolSettings } from "../core/policy.ts";
import { judgesPrograms } from "../core/policy.ts";
import { expiringPresets } from "../core/production.ts";
import { Turns } from "../core/turns.ts";
import { checkAllowedLive, resolveAllowEntry } from "../policy/allow.ts";
import { liveChanges, withTools } from "../policy/live.ts";
import { type LoadedPolicy, loadPolicy, withoutSecrets } from "../policy/load.ts";
import { at } from "../policy/problems.ts";
import { mergeTools } from "../policy/tools.ts";
import type { ProxySetting } from "../policy/upstream/proxy.ts";
import { grantedModelPlaces, observeModels } from "./intent.ts";
import type { LiveUpdate } from "./live-update.ts";
import { grantCapabilities, type RunParts, writeHomeFiles } from "./start.ts";

export interface Reloaded {
  applied: string[];
  needsRestart: string[];
  notes: string[];
}

interface Widened {
  policy: Policy;
  tools: ToolSettings;
  notes: string[];
}

const UNHOOKED = "tool rules on an agent's built-in tools, since the run began with no hook";

const isOfPreset = ({ spec, isReserved }: Capability): boolean => presetOf(spec) !== undefined && !isReserved;

/** Changes to a live run's policy, one at a time. Each is recorded before it takes effect. */
export class LivePolicy {
  private readonly parts: RunParts;
  private readonly allowedLive: string[];
  private readonly presetGrants: Set<string>;
  private policy: Policy;
  private tools: ToolSettings;
  private readonly turns = new Turns();

  constructor(parts: RunParts) {
    this.parts = parts;
    this.allowedLive = [...(parts.plan.allowedLive ?? [])];
    this.policy = parts.plan.policy;
    this.tools = parts.plan.tools;
    this.presetGrants = new Set(this.policy.capabilities?.filter(isOfPreset).map(({ name }) => name));
  }

  /** Resolves to notes for the person. */
  allow(entry: string, user: string): Promise<string[]> {
    return this.inTurn(async () => {
      const { policy, tools, notes } = await this.widened(this.policy, entry);
      await this.parts.network.catchPorts(this.parts.container, policy.network.allow);
      await this.parts.emit({ type: "policy.allow", entry, user });
      this.allowedLive.push(entry);
      return [...notes, ...(await this.adopt(policy, tools))];
    });
  }

  /** Reads the policy again, under the same trust as at the start. What `cordon allow` added stays, if it still may. */
  reload(user: string): Promise<Reloaded> {
    return this.inTurn(async () => {
      const { plan, host } = this.parts;
      const loaded = await loadPolicy(plan.request, plan.settingsRoot, host);
      const reloaded = await this.takeLiveParts(loaded, user);
      plan.written = loaded.written;
      return reloaded;
    });
  }

  /** Changes that code asks for. Each is checked before the first takes effect. Resolves to notes for the person. */
  async update(update: LiveUpdate, folder: string, user: string): Promise<string[]> {
    const notes = await this.inTurn(async () => {
      const { plan, emit } = this.parts;
      const checked = await (await import("./live-update.ts")).checkUpdate(this.parts, this.policy, update, folder);
      const { loaded, granted, time } = checked;
      for (const [index, entry] of (update.allow ?? []).entries())
        await this.widened(loaded.policy, entry, `allow[${index}]`);
      const notes = [...checked.notes];
      if (granted.length > 0) notes.push(...(await this.grant(granted, user)));
      if (update.policy) {
        if (update.policy.network) this.allowedLive.length = 0;
        const taken = await this.takeLiveParts(loaded, user);
        const unhooked = taken.needsRestart.includes(UNHOOKED);
        notes.push(...taken.notes, ...(unhooked ? [`Not in force: ${UNHOOKED}.`] : []));
      }
      if (time !== undefined) {
        const policy = { ...this.policy, limits: { ...this.policy.limits, time } };
        await emit({ type: "policy.reload", policy: withoutSecrets(policy, this.parts.host), user });
        this.policy = policy;
        checked.extendTime();
      }
      plan.written = loaded.written;
      // A run that has a file goes back to it at a reload.
      if (plan.request.inline) plan.request = checked.request;
      return notes;
    });
    for (const entry of update.allow ?? []) notes.push(...(await this.allow(entry, user)));
    return notes;
  }

  private async grant(more: Capability[], user: string): Promise<string[]> {
    const { capabilities, network, container, emit } = this.parts;
    const policy = { ...this.policy, capabilities: [...(this.policy.capabilities ?? []), ...more] };
    await capabilities.prepare(more, policy.network);
    await emit({ type: "policy.reload", policy: withoutSecrets(policy, this.parts.host), user });
    await this.decodeModels(more);
    await grantCapabilities(this.parts);
    await network.catchPorts(container);
    return this.adopt(policy, capabilities.tools);
  }

  private async decodeModels(granted: Capability[]): Promise<void> {
    const { parts } = this;
    const places = grantedModelPlaces(granted);
    if (places.length === 0) return;
    parts.models ??= await observeModels([], this.policy, parts.plan.env, parts.emit);
    parts.models.watch(places);
  }

  private async takeLiveParts(loaded: LoadedPolicy, user: string): Promise<Reloaded> {
    const { plan, network, container, actions, emit } = this.parts;
    const notes = [...(loaded.upstreamNotes ?? [])];
    let wanted = loaded.policy;
    for (const entry of this.allowedLive) {
      try {
        wanted = (await this.widened(wanted, entry)).policy;
      } catch {
        notes.push(`${entry}, which cordon allow had added, is no longer allowed.`);
      }
    }
    const { applied, needsRestart } = liveChanges(this.policy, wanted);
    const cannotJudge = judgesPrograms(wanted) && !judgesPrograms(plan.policy);
    if (cannotJudge) needsRestart.push("exec rules, since the run began with none");
    if (!cannotJudge && hasHook(wanted) && !hasHook(plan.policy)) needsRestart.push(UNHOOKED);
    const rules = cannotJudge ? wanted.rules.filter((rule) => rule.on !== "exec") : wanted.rules;
    const policy = {
      ...this.policy,
      rules,
      approvals: wanted.approvals,
      ...(this.policy.mcp && { mcp: withTools(this.policy.mcp, wanted.mcp) }),
      capabilities: [
        ...(this.policy.capabilities ?? []).filter((one) => !isOfPreset(one)),
        ...(wanted.capabilities ?? []).filter(isOfPreset),
      ],
      network: { ...wanted.network, publish: this.policy.network.publish },
    };
    if (applied.length === 0) return { applied, needsRestart, notes };
    await network.catchPorts(container, policy.network.allow);
    await emit({ type: "policy.reload", policy: withoutSecrets(policy, this.parts.host), user });
    this.parts.mcp?.setTools(policy.mcp ?? []);
    await actions.setPolicy(policy);
    return { applied, needsRestart, notes: [...notes, ...(await this.adopt(policy, loaded.tools))] };
  }

  private async widened(policy: Policy, entry: string, place?: string): Promise<Widened> {
    const { plan, host } = this.parts;
    const resolve = (): ReturnType<typeof resolveAllowEntry> => {
      const resolved = resolveAllowEntry(entry, `cordon allow ${entry}`, plan.settingsRoot, host);
      checkAllowedLive(resolved.rules, policy);
      return resolved;
    };
    const opened = place ? at(place, resolve) : resolve();
    const { allow, ca, ceiling } = policy.network;
    // Under a ceiling, only the administrator chooses whom the gateway believes.
    const roots = ceiling ? [] : (opened.roots ?? []);
    const network = {
      ...policy.network,
      allow: [...allow, ...opened.rules],
      ca: [...new Set([...ca, ...roots.map(({ pem }) => pem)])],
    };
    const capabilities = [...(policy.capabilities ?? []), ...expiringPresets(opened.capabilities, policy.profile)];
    const widened = {
      policy: { ...policy, network, ...(capabilities.length > 0 && { capabilities }) },
      tools: opened.tools,
      notes: opened.notes ?? [],
    };
    return opened.proxy && !network.proxy ? this.withProxy(widened, entry, opened.proxy) : widened;
  }

  /** Takes a preset's proxy if a new run would. `proxy: none`, the ceiling and the environment all have a say. */
  private async withProxy(widened: Widened, entry: string, { setting }: ProxySetting): Promise<Widened> {
    const { plan, host } = this.parts;
    const { policy, tools, notes } = widened;
    try {
      const { proxy } = (await loadPolicy({ ...plan.request, allow: [entry] }, plan.settingsRoot, host)).policy.network;
      if (proxy?.setting !== setting) return { policy, tools, notes: [...notes, `${setting} is not followed.`] };
      const note = `New connections go through the proxy that ${setting} names.`;
      return { policy: { ...policy, network: { ...policy.network, proxy } }, tools, notes: [...notes, note] };
    } catch (error) {
      return { policy, tools, notes: [...notes, `${setting} is not followed: ${errorMessage(error)}`] };
    }
  }

  private async adopt(policy: Policy, moreTools: ToolSettings): Promise<string[]> {
    const { network, trust, sandbox, capabilities } = this.parts;
    this.policy = policy;
    await network.setPolicy(policy.network);
    await capabilities.setNetwork(policy.network);
    await this.followPresets(policy);
    const wasTrusted = trust.isInUse;
    const before = await (wasTrusted ? trust.extend(this.tools, policy) : this.tools);
    this.tools = mergeTools([this.tools, moreTools]);
    const tools = await trust.extend(this.tools, policy);
    // The workload may have edited the others since.
    const isNew = ([path, content]: [string, string | Buffer]): boolean =>
      String(before.homeFiles[path]) !== String(content);
    await writeHomeFiles(sandbox, Object.fromEntries(Object.entries(tools.homeFiles).filter(isNew)));
    Object.assign(sandbox.env, tools.env);
    if (wasTrusted || !trust.isInUse) return [];
    return [
      "TLS is opened from now on. Commands that cordon exec starts trust the run's CA; programs that were running may not.",
    ];
  }

  /** A preset's login comes and goes with the preset. */
  private async followPresets(policy: Policy): Promise<void> {
    const { capabilities, host } = this.parts;
    const wanted = new Map((policy.capabilities ?? []).filter(isOfPreset).map((one) => [one.name, one]));
    if (wanted.size === 0 && this.presetGrants.size === 0) return;
    for (const name of this.presetGrants) {
      if (!wanted.delete(name) && this.presetGrants.delete(name)) await capabilities.revoke(name, host.user);
    }
    await capabilities.prepare([...wanted.values()], policy.network);
    await grantCapabilities(this.parts);
    for (const name of wanted.keys()) this.presetGrants.add(name);
  }

  private inTurn<T>(change: () => Promise<T>): Promise<T> {
    return this.turns.take(() =>
      change().finally(() =>
        this.parts.pod?.keep({ policy: this.policy, tools: this.tools, allowedLive: this.allowedLive }),
      ),
    );
  }
}
