import { blankVote, type Vote, type VoteStore } from '../agreement/acceptor.ts';
import { decode, encode } from '../base/codec.ts';
import { messageOf, SlotmeshError } from '../base/errors.ts';
import type { Durable, Log } from '../base/world.ts';
import { emptyTimeline, type Timeline } from '../topology/timeline.ts';

const format = 2;

interface Kept {
  cluster: string | undefined;
  /** The id under which the cluster admitted the folder. */
  node: string | undefined;
  /** The key prefix, if that cluster keeps its topology in etcd. */
  etcd: string | undefined;
  /** Members to ask for the keeper after a restart. */
  addresses: readonly string[];
  vote: Vote;
  /** Of the latest topology that the node has acted on. */
  timeline: Timeline;
  /** Of the latest topology in which it was up, so that its copies had been compared with the others. */
  upEpoch: number;
  /** Counts the folder's incarnations, of which the latest are listed, oldest first. */
  generation: number;
  incarnations: readonly string[];
  /** Added to the ids of the folder and its data once it is found to be an older copy, so that it passes for new. */
  suffix: string;
  /** Why the folder must not be used until an operator has chosen between its history and the cluster's. */
  dispute: string | undefined;
  /** The time that most clocks showed at the latest change of topology. */
  agreedWallMs: number;
}

/** What membership keeps across restarts. Changes show at once, and those made during a write share the next. */
export class Ledger implements VoteStore {
  /** Format 1 has the first four of these. */
  readonly kept: Kept = {
    cluster: undefined,
    etcd: undefined,
    addresses: [],
    vote: blankVote,
    node: undefined,
    timeline: emptyTimeline,
    upEpoch: 0,
    generation: 0,
    incarnations: [],
    suffix: '',
    dispute: undefined,
    agreedWallMs: 0,
  };

  /** Why the latest write that failed did. */
  trouble = '';

  readonly #durable: Durable;
  readonly #log: Log;
  #writing: Promise<unknown> = Promise.resolve();
  #next: Promise<boolean> | undefined;

  constructor(durable: Durable, log: Log) {
    this.#durable = durable;
    this.#log = log;
  }

  get vote(): Vote {
    return this.kept.vote;
  }

  async load(): Promise<void> {
    const bytes = await this.#durable.read();
    if (!bytes) return;
    const { format: found, ...kept } = decode<Partial<Kept> & { format: number }>(bytes);
    if (found > format) {
      throw new SlotmeshError('DATA_TOO_NEW', 'the data folder was written by a newer Slotmesh; upgrade this node');
    }
    Object.assign(this.kept, kept);
  }

  saveVote(vote: Vote): Promise<boolean> {
    this.kept.vote = vote;
    return this.save();
  }

  /** Resolves to whether all that was changed before the call is on disk. */
  save(): Promise<boolean> {
    this.#next ??= this.#writing.then(() => this.#write());
    this.#writing = this.#next;
    return this.#next;
  }

  async #write(): Promise<boolean> {
    this.#next = undefined;
    try {
      await this.#durable.write(encode({ format, ...this.kept }));
      return true;
    } catch (error) {
      this.trouble = messageOf(error);
      this.#log.error({ cause: this.trouble }, 'membership cannot write to the data folder, so it cannot vote');
      return false;
    }
  }
}
