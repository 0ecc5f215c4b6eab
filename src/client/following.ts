import type { Key } from '../app/event.ts';
import type { PartitionName, PartitionRead, Publications, StateNews, StateWatch } from '../wire/calls.ts';
import type { Lineage, Span } from '../wire/generations.ts';
import { partitionSlot, partitions } from '../wire/partitions.ts';
import type { WaitOptions } from './deadline.ts';
import type { Peers } from './peers.ts';
import { cellOf } from './reading.ts';

/** How a node's gateway reaches a client's `Following`, without the member showing up for users. */
export const followingOf = Symbol('following');

/** What a topic held at about one moment. */
export interface Extent {
  /** Its stored name. */
  readonly topic: string;
  /** By partition. */
  readonly spans: readonly Span[];
  readonly lineage: Lineage;
}

/** Asks a key's owner what has become of its state. A call ends the wait of the one before it. */
export type AskForNews = (watch: Omit<StateWatch, 'watcher'>, options: WaitOptions | undefined) => Promise<StateNews>;

/** The calls that subscriptions and watches are made of. */
export class Following {
  readonly #peers: Peers;
  #watchers = 0;

  constructor(peers: Peers) {
    this.#peers = peers;
  }

  async extent(topic: string, options: WaitOptions | undefined): Promise<Extent> {
    const ask = (partition: number) => this.#peers.askOwner('span', this.#nameOf(topic, partition), options);
    const answers = await Promise.all(partitions.map(ask));
    const renamed = answers.find(({ storedAs }) => storedAs !== topic);
    if (renamed) return this.extent(renamed.storedAs, options);
    // They differ only if a restore has come between them.
    const lineage = answers.map((answer) => answer.lineage).reduce(longer);
    return { topic, spans: answers.map(({ span }) => span), lineage };
  }

  read(topic: string, partition: number, read: PartitionRead, options: WaitOptions | undefined): Promise<Publications> {
    return this.#peers.askOwner('read', { ...this.#nameOf(topic, partition), ...read }, options);
  }

  watcher(unit: string, key: Key): AskForNews {
    const peers = this.#peers;
    const name = { ...cellOf(peers, unit, key), watcher: `${peers.id}.${++this.#watchers}` };
    return (watch, options) => peers.askOwner('watch', { ...name, ...watch }, options);
  }

  #nameOf(topic: string, partition: number): PartitionName {
    return { slot: partitionSlot(topic, partition, this.#peers.routes.owners.length), topic, partition };
  }
}

export const longer = (a: Lineage, b: Lineage): Lineage => (b.clusters.length > a.clusters.length ? b : a);
