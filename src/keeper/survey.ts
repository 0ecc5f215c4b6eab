import { type Failure, messageOf } from '../base/errors.ts';
import { sleep, type World } from '../base/world.ts';
import type { MembershipOptions } from './contract.ts';
import type { Line } from './line.ts';
import type { MemberLines } from './member-lines.ts';
import type { Card, Sighting } from './messages.ts';

/** A round goes on without those that take longer. Their answers count in the next. */
const roundMs = 400;

/** How long a node's own word on its address overrides the topology's, which its join then brings up to date. */
const addressMs = 5000;

export interface SurveyHost {
  card(): Card;
  /** This node, as whoever is at that address is to see it. */
  probeFor(address: string): Sighting;
  sighted(sighting: Sighting, line: Line): void;
}

/** Asks around, while a node has no keeper: who is there, in which cluster, and whom they follow. */
export class Survey {
  /** By address, the latest answers. */
  readonly sightings = new Map<string, Sighting>();
  /** By address, the nodes that will not talk to this one. */
  readonly refusals = new Map<string, Failure>();
  readonly #world: World;
  readonly #options: MembershipOptions;
  readonly #peers: MemberLines;
  readonly #host: SurveyHost;
  readonly #probes = new Map<string, Promise<void>>();
  readonly #lookups = new Map<string, Promise<unknown>>();
  /** By `join` entry, what it last resolved to. */
  readonly #listed = new Map<string, readonly string[]>();
  readonly #addresses = new Map<string, { readonly address: string; readonly untilMs: number }>();

  constructor(world: World, options: MembershipOptions, peers: MemberLines, host: SurveyHost) {
    this.#world = world;
    this.#options = options;
    this.#peers = peers;
    this.#host = host;
  }

  /** Asks the `join` list, resolved afresh, and the given addresses. */
  async round(known: readonly string[]): Promise<void> {
    // A new node also calls back those that called it: they may be its fellow founders.
    const callers = this.#host.card().cluster ? [] : [...this.#addresses.values()].map(({ address }) => address);
    const probes = [...known, ...callers].map((address) => this.probe(address));
    const lookups = this.#options.join.map((name) => once(this.#lookups, name, () => this.#lookUp(name)));
    await Promise.race([Promise.all([...probes, ...lookups]), sleep(this.#world.clock, roundMs)]);
  }

  /** A voter that came back at a new address must be reached before its join can be agreed. */
  note({ identity: { folder, address } }: Card): void {
    this.#addresses.set(folder, { address, untilMs: this.#world.clock.now() + addressMs });
  }

  addressOf(folder: string): string | undefined {
    return this.#addresses.get(folder)?.address;
  }

  isListed(address: string): boolean {
    return [...this.#listed.values()].some((addresses) => addresses.includes(address));
  }

  tick(): void {
    for (const [folder, { untilMs }] of this.#addresses) {
      if (untilMs < this.#world.clock.now()) this.#addresses.delete(folder);
    }
  }

  forgetAnswers(): void {
    this.sightings.clear();
    this.refusals.clear();
  }

  async #lookUp(name: string): Promise<void> {
    const addresses = await (this.#options.resolve?.(name) ?? Promise.resolve([name])).catch((error: unknown) => {
      this.#world.log.debug({ name, cause: messageOf(error) }, 'a --join name does not resolve');
      return [];
    });
    this.#listed.set(name, addresses);
    await Promise.all(addresses.map((address) => this.probe(address)));
  }

  probe(address: string): Promise<void> {
    return once(this.#probes, address, async () => {
      const line = this.#peers.line(address);
      const own = this.#host.probeFor(address);
      const sighting = await line.call({ kind: 'probe', ...own });
      this.sightings.delete(address);
      this.refusals.delete(address);
      if (line.refusal) this.refusals.set(address, line.refusal);
      if (!sighting || sighting.identity.folder === own.identity.folder) return;
      this.sightings.set(address, sighting);
      this.note(sighting);
      this.#host.sighted(sighting, line);
    });
  }
}

/** Joins the task under that key if one is running, so that a silent node is not asked again and again. */
function once<T>(running: Map<string, Promise<T>>, key: string, task: () => Promise<T>): Promise<T> {
  const promise = running.get(key) ?? task().finally(() => running.delete(key));
  running.set(key, promise);
  return promise;
}
