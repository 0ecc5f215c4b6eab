import { errorFrom, SlotmeshError } from '../base/errors.ts';
import { randomId } from '../base/random.ts';
import type { Command } from '../topology/change.ts';
import { decodeTopology } from '../topology/encoding.ts';
import type { Topology } from '../topology/topology.ts';
import { timekeeperSlot } from '../wire/event-time.ts';
import type { WaitOptions } from './deadline.ts';
import { type AppBundle, type Deployed, deploy, rollback } from './deploying.ts';
import type { Peers } from './peers.ts';
import type { Sender } from './sender.ts';
import { type RestoreOptions, restoreSnapshot, type SnapshotPart, takeSnapshot } from './snapshot.ts';
import type { Survivors } from './status.ts';
import { stream } from './stream.ts';

/** What only a holder of the cluster's secret may do. */
export class Admin {
  readonly #peers: Peers;
  readonly #sender: Sender;

  constructor(peers: Peers, sender: Sender) {
    this.#peers = peers;
    this.#sender = sender;
  }

  /**
   * Changes the cluster. Resolves once the change is agreed; slots move afterwards.
   *
   * @example
   * await client.admin.command({ kind: 'capacity', node: 'a', capacity: 2 });
   */
  command(command: Command, options?: WaitOptions): Promise<void> {
    return this.#peers.askAny('command', { id: randomId(this.#peers.world.random), ...command }, options);
  }

  /** What would be left of the slots of which this node has the last up-to-date copy, if that were given up. */
  survivors(node: string, options?: WaitOptions): Promise<Survivors> {
    return this.#peers.askAny('survivors', { node }, options);
  }

  /** The agreed record of members, plan, owners and copies. */
  async topology(options?: WaitOptions): Promise<Topology> {
    return decodeTopology(await this.#peers.askAny('topology', null, options));
  }

  /** Switches the cluster to a bundle, unless it fails to load somewhere. Resolves once every live node runs it. */
  deploy(bundle: AppBundle, options?: WaitOptions): Promise<Deployed> {
    return deploy(this.#peers, bundle, options);
  }

  /** Like `deploy`, with the version that ran before this one. */
  rollback(options?: WaitOptions): Promise<Deployed> {
    return rollback(this.#peers, options);
  }

  /** Sends a dead letter's event again. `settled` waits for it, and tells if it fails once more. */
  retryDeadLetter(id: string, options?: WaitOptions): Promise<void> {
    return this.#removeLetter(id, { origin: this.#peers.id, barrier: this.#sender.barrier }, options);
  }

  dropDeadLetter(id: string, options?: WaitOptions): Promise<void> {
    return this.#removeLetter(id, undefined, options);
  }

  /** Lets go of a source or a named feed that will not return, so that it holds no window open any longer. */
  forgetFeed(name: string, options?: WaitOptions): Promise<void> {
    let isInDoubt = false;
    const onLost = (): void => {
      isInDoubt = true;
    };
    return this.#peers.askOwner('forgetFeed', { slot: timekeeperSlot, name }, options, onLost).catch((error) => {
      if (!isInDoubt || error.code !== 'NOT_FOUND') throw error;
    });
  }

  /** One consistent cut of the cluster, in parts. The cluster pauses for a moment only. */
  snapshot(options?: WaitOptions): AsyncIterableIterator<SnapshotPart> {
    return stream(options?.signal, false, (signal) => takeSnapshot(this.#peers, { ...options, signal }));
  }

  /** Fills an empty cluster from a snapshot's parts. If the parts end in an error, no slot is opened. */
  async restore(parts: AsyncIterable<SnapshotPart>, options: RestoreOptions = {}): Promise<void> {
    // Writing begins with the head, once it has been checked against the cluster.
    let stage = 'unread' as 'unread' | 'head' | 'rest';
    async function* followed(): AsyncGenerator<SnapshotPart, void> {
      for await (const part of parts) {
        if (stage === 'unread') stage = 'head';
        yield part;
        stage = 'rest';
      }
    }
    try {
      await restoreSnapshot(this.#peers, this, followed(), options);
    } catch (error) {
      if (!(error instanceof SlotmeshError)) throw error;
      const isUntouched = stage === 'unread' || (stage === 'head' && error.code === 'BAD_INPUT');
      throw errorFrom(error, isUntouched ? 'not-applied' : 'unknown');
    }
  }

  async #removeLetter(
    id: string,
    retry: { origin: string; barrier: number } | undefined,
    options?: WaitOptions,
  ): Promise<void> {
    const slot = Number(/^(\d+)-/.exec(id)?.[1]);
    if (slot < this.#peers.routes.owners.length)
      return this.#peers.askOwner(
        'removeLetter',
        { slot, id, retry, call: randomId(this.#peers.world.random) },
        options,
      );
    throw new SlotmeshError('NOT_FOUND', `there is no dead letter ${JSON.stringify(id)}`);
  }
}
