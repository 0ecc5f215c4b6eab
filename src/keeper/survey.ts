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

/**
 * Up to this many addresses are all asked in every round. If each node of a large cluster did so, their handshakes
 * would take seconds, just when the voters need the CPU.
 */
const shortListMax = 8;

/** A node that has a lead still asks one other address of a long list this often, in case the lead goes nowhere. */
const strayMs = 2000;

export interface SurveyHost {
  card(): Card;
  /** It has no keeper, and is not one itself. */
  isLost(): boolean;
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
  /** The addresses of a long list that have had their time to answer. */
  readonly #asked = new Set<string>();
  /** Those whose nodes have answered this one, or called it. */
  readonly #met = new Set<string>();
  /** Whether the node started with the folder of a member. */
  #isReturning: boolean | undefined;
  #search: Promise<void> | undefined;
  #straysAtMs = 0;

  constructor(world: World, options: MembershipOptions, peers: MemberLines, host: SurveyHost) {
    this.#world = world;
    this.#options = options;
    this.#peers = peers;
    this.#host = host;
  }

  get isListLong(): boolean {
    return this.#options.join.length > shortListMax || this.#listedAddresses.length > shortListMax;
  }

  /** Whether no address of a long list is left, at which a cluster might already be running. */
  get hasAskedAll(): boolean {
    return !this.isListLong || this.#listedAddresses.every((address) => this.#asked.has(address));
  }

  /** With a long list, the node through which the keeper will be found: one of the cluster, or else its likely founder. */
  get lead(): Sighting | undefined {
    if (!this.isListLong) return undefined;
    const { cluster, identity } = this.#host.card();
    const all = [...this.sightings.values()];
    const members = all.filter((other) => other.cluster && other.cluster === (cluster ?? other.cluster));
    if (cluster || members.length > 0) return members.find(({ keeper }) => keeper) ?? members[0];
    // It founds alone, and no lower id would do that for it.
    if (this.#options.expect === 1) return undefined;
    const lower = all.filter((other) => other.identity.id < identity.id);
    return lower.sort((a, b) => (a.identity.id < b.identity.id ? -1 : 1))[0];
  }

  /** Asks the given addresses, and the `join` list, resolved afresh. With a lead, it asks that in place of the list. */
  async round(known: readonly string[]): Promise<void> {
    const { clock, random } = this.#world;
    this.#isReturning ??= this.#host.card().cluster !== undefined;
    const { lead } = this;
    const leads = [...this.sightings].filter(([, other]) => other === lead).map(([address]) => address);
    const heard = Promise.all([...known, ...leads].map((address) => this.probe(address)));
    const asked: Promise<unknown>[] = [heard];
    if (!lead || clock.now() >= this.#straysAtMs) {
      this.#straysAtMs = clock.now() + strayMs;
      asked.push(this.#ask(this.#callers, heard));
      for (const name of this.#options.join) asked.push(once(this.#lookups, name, () => this.#lookUp(name, heard)));
      const others = lead ? [...this.#listedAddresses, ...this.#callers] : [];
      if (others.length > 0) void this.probe(others[Math.floor(random() * others.length)]!);
    }
    await this.#briefly(Promise.all(asked));
  }

  /** Asks the addresses of a long list that a founder has not heard from. A lead may have kept this node from them. */
  async askBeyond(heard: readonly string[]): Promise<void> {
    if (!this.isListLong) return;
    const known = new Set(heard);
    await this.#askTogether(this.#listedAddresses.filter((address) => !known.has(address)));
  }

  /** A voter that came back at a new address must be reached before its join can be agreed. */
  note({ identity: { folder, address } }: Card): void {
    this.#met.add(address);
    this.#addresses.set(folder, { address, untilMs: this.#world.clock.now() + addressMs });
  }

  addressOf(folder: string): string | undefined {
    return this.#addresses.get(folder)?.address;
  }

  isListed(address: string): boolean {
    return this.#listedAddresses.includes(address);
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

  get #listedAddresses(): string[] {
    return this.#options.join.flatMap((name) => this.#listed.get(name) ?? []);
  }

  /** A new node calls back those that called it: they may be its fellow founders. */
  get #callers(): string[] {
    return this.#host.card().cluster ? [] : [...this.#addresses.values()].map(({ address }) => address);
  }

  #briefly(asked: Promise<unknown>): Promise<unknown> {
    return Promise.race([asked, sleep(this.#world.clock, roundMs)]);
  }

  /** `heard` settles when the nodes that were asked first have answered. */
  async #ask(addresses: readonly string[], heard: Promise<unknown>): Promise<void> {
    if (!this.isListLong) return void (await Promise.all(addresses.map((address) => this.probe(address))));
    this.#search ??= this.#seekLead(heard).finally(() => {
      this.#search = undefined;
    });
    // Any one of them may know that this node's folder is an older copy.
    const isDue = (address: string): boolean => !this.#asked.has(address) || !this.#met.has(address);
    const witnesses = this.#isReturning ? addresses.filter(isDue) : [];
    await Promise.all([this.#search, witnesses.length > 0 && this.#askTogether(witnesses)]);
  }

  /** Goes through a long list in its order, twice as many at each step, so that most nodes ask only the first few. */
  async #seekLead(heard: Promise<unknown>): Promise<void> {
    await this.#briefly(heard);
    const tried = new Set<string>();
    // Also those that it saw earlier: a founder would wait for ever for the pledge of one that is gone.
    const left = (): string[] =>
      [...this.#listedAddresses, ...this.#callers, ...this.sightings.keys()].filter((address) => !tried.has(address));
    for (let count = 1; this.#host.isLost() && !this.lead && left().length > 0; count *= 2) {
      const addresses = left().slice(0, count);
      for (const address of addresses) tried.add(address);
      await this.#askTogether(addresses);
    }
  }

  async #askTogether(addresses: readonly string[]): Promise<void> {
    await this.#briefly(Promise.all(addresses.map((address) => this.probe(address))));
    for (const address of addresses) this.#asked.add(address);
  }

  async #lookUp(name: string, heard: Promise<unknown>): Promise<void> {
    const addresses = await (this.#options.resolve?.(name) ?? Promise.resolve([name])).catch((error: unknown) => {
      this.#world.log.debug({ name, cause: messageOf(error) }, 'a --join name does not resolve');
      return [];
    });
    this.#listed.set(name, addresses);
    await this.#ask(addresses, heard);
  }

  probe(address: string): Promise<void> {
    return once(this.#probes, address, async () => {
      const line = this.#peers.line(address);
      const own = this.#host.probeFor(address);
      const sighting = await line.call({ kind: 'probe', ...own });
      this.sightings.delete(address);
      this.refusals.delete(address);
      if (line.refusal) this.refusals.set(address, line.refusal);
      if (sighting || line.refusal) this.#met.add(address);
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
