import type { Fetched } from '../app/context.ts';
import { type Key, toKey } from '../app/event.ts';
import type { UnitDefinition } from '../app/unit.ts';
import { errorFrom, SlotmeshError } from '../base/errors.ts';
import { slotOf } from '../base/hash.ts';
import { randomId } from '../base/random.ts';
import type { Command } from '../topology/change.ts';
import { decodeTopology } from '../topology/encoding.ts';
import type { Topology } from '../topology/topology.ts';
import type { LetterRetry } from '../wire/calls.ts';
import { timekeeperSlot } from '../wire/event-time.ts';
import type { LetterFilter } from '../wire/letter-filter.ts';
import { expectedJsonOf, type PendingTimer, type Repaired } from '../wire/repair.ts';
import { removeLetter, removeLetters } from './dead-letters.ts';
import type { WaitOptions } from './deadline.ts';
import { type AppBundle, type Deployed, type DeployOptions, deploy, rollback } from './deploying.ts';
import { type Erased, type EraseOptions, erase } from './erasing.ts';
import { revokeSubject } from './grant.ts';
import type { Peers } from './peers.ts';
import type { CallOptions, Posting } from './posting.ts';
import type { Named } from './reading.ts';
import { repair, type SetOptions } from './repairing.ts';
import {
  type RestoredStates,
  type RestoreStatesOptions,
  restoreStates,
  type SnapshotReader,
} from './restore-states.ts';
import type { Sender } from './sender.ts';
import { type RestoreOptions, restoreSnapshot, type SnapshotPart, takeSnapshot } from './snapshot.ts';
import type { Survivors } from './status.ts';
import { stream } from './stream.ts';

/** What only a holder of the cluster's secret may do. */
export class Admin {
  readonly #peers: Peers;
  readonly #sender: Sender;
  readonly #posting: Posting;

  constructor(peers: Peers, sender: Sender, posting: Posting) {
    this.#peers = peers;
    this.#sender = sender;
    this.#posting = posting;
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

  /** Switches the cluster to a bundle, unless it fails to load or strands data. Resolves once every live node runs it. */
  deploy(bundle: AppBundle, options?: DeployOptions): Promise<Deployed> {
    return deploy(this.#peers, bundle, options);
  }

  /** Like `deploy`, with the version that ran before this one. */
  rollback(options?: DeployOptions): Promise<Deployed> {
    return rollback(this.#peers, options);
  }

  /**
   * Replaces one key's state, in order with the key's events, also a state that can no longer be read. It takes what
   * `get` gives: a Map for a `map()`, and an array for a `list()`. The key's timers stay.
   *
   * @example
   * await client.admin.set(customer, 'c42', { ...(await client.get(customer, 'c42')), quota: 500 });
   */
  set<State>(
    unit: Named<UnitDefinition<State>>,
    key: Key,
    state: NoInfer<Fetched<State>>,
    options?: SetOptions,
  ): Promise<Repaired> {
    const condition = options && 'expected' in options && { expectedJson: expectedJsonOf(options.expected) };
    const { json, expected: _, ...call } = options ?? {};
    return repair(this.#posting, unit, key, { kind: 'set', state, isJson: json === true, ...condition }, call);
  }

  /** Removes one key's state as `ctx.clear()` does, in order with the key's events. */
  delete(unit: Named<UnitDefinition>, key: Key, options?: CallOptions): Promise<Repaired> {
    return repair(this.#posting, unit, key, { kind: 'delete' }, options);
  }

  /**
   * Removes a key's states, windows, timers, waiting events, dead letters, kept replies and publications for good, and
   * resolves once their bytes are in no live node's data folder. If it fails, call it again. Keys that are given
   * together share one clean-up of the folders.
   *
   * @example
   * await client.admin.erase('ada@example.com');
   * await client.admin.erase(42, { units: [customer] });
   */
  erase(key: Key | readonly Key[], options?: EraseOptions): Promise<Erased> {
    return erase(this.#peers, this, key, options);
  }

  /** The timers and schedules that a key has set, in all units, earliest first. */
  async timers(given: Key, options?: WaitOptions): Promise<PendingTimer[]> {
    const key = toKey(given);
    return this.#peers.askOwner('timers', { slot: slotOf(key, this.#peers.routes.owners.length), key }, options);
  }

  /**
   * Sends a dead letter's event again. `settled` waits for it, and tells if it fails once more. It runs after the
   * events that its key has had since, and may overwrite what they did.
   */
  retryDeadLetter(id: string, options?: WaitOptions): Promise<void> {
    return removeLetter(this.#peers, id, this.#retry, options);
  }

  dropDeadLetter(id: string, options?: WaitOptions): Promise<void> {
    return removeLetter(this.#peers, id, undefined, options);
  }

  /**
   * Retries the letters that fit the filter, each key's in the order in which they first failed, and resolves with
   * their number. `{}` chooses all. If the filter names an `id` that is not among them, none is retried.
   *
   * @example
   * await client.admin.retryDeadLetters({ unit: 'billing', match: 'timed out' });
   * await client.settled();
   */
  retryDeadLetters(filter: LetterFilter, options?: WaitOptions): Promise<number> {
    return removeLetters(this.#peers, filter, this.#retry, options);
  }

  /** Forgets the letters that `retryDeadLetters` would retry. */
  dropDeadLetters(filter: LetterFilter, options?: WaitOptions): Promise<number> {
    return removeLetters(this.#peers, filter, undefined, options);
  }

  /**
   * Ends the grants that a subject has been given so far, and the connections that use them. Later ones work.
   *
   * @example
   * await client.admin.revokeSubject(user.id);
   */
  revokeSubject(subject: string | number, options?: WaitOptions): Promise<void> {
    return revokeSubject(this.#peers, subject, options);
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

  /**
   * Puts a snapshot's states of some units, or of some of their keys, back into a live cluster. Each is replaced as by
   * `set`; other keys and all timers stay. `read` is called twice, since nothing changes unless the snapshot is whole.
   *
   * @example
   * await client.admin.restoreStates(() => readSnapshotFile('monday.snapshot'), { unit: customer, key: 'c42' });
   */
  restoreStates(read: SnapshotReader, options: RestoreStatesOptions): Promise<RestoredStates> {
    return restoreStates(this.#peers, this.#posting, read, options);
  }

  get #retry(): LetterRetry {
    return { origin: this.#peers.id, barrier: this.#sender.barrier };
  }
}
