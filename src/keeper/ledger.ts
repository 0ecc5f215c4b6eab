import { blankVote, type Vote, type VoteStore } from '../agreement/acceptor.ts';
import { decode, encode } from '../base/codec.ts';
import { messageOf, SlotmeshError } from '../base/errors.ts';
import type { Durable, Log } from '../base/world.ts';

const format = 1;

interface Kept {
  readonly format: number;
  readonly cluster: string | undefined;
  readonly etcd?: string | undefined;
  readonly addresses: readonly string[];
  readonly vote: Vote;
}

/** What membership keeps across restarts. Changes show at once, and those made during a write share the next. */
export class Ledger implements VoteStore {
  cluster: string | undefined;
  /** The key prefix, if that cluster keeps its topology in etcd. */
  etcd: string | undefined;
  /** Members to ask for the keeper after a restart. */
  addresses: readonly string[] = [];
  vote: Vote = blankVote;
  readonly #durable: Durable;
  readonly #log: Log;
  #writing: Promise<unknown> = Promise.resolve();
  #next: Promise<boolean> | undefined;

  constructor(durable: Durable, log: Log) {
    this.#durable = durable;
    this.#log = log;
  }

  async load(): Promise<void> {
    const bytes = await this.#durable.read();
    if (!bytes) return;
    const kept = decode<Kept>(bytes);
    if (kept.format !== format) {
      throw new SlotmeshError('DATA_TOO_NEW', 'the data folder was written by a newer Slotmesh; upgrade this node');
    }
    this.cluster = kept.cluster;
    this.etcd = kept.etcd;
    this.addresses = kept.addresses;
    this.vote = kept.vote;
  }

  saveVote(vote: Vote): Promise<boolean> {
    this.vote = vote;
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
    const kept: Kept = { format, cluster: this.cluster, etcd: this.etcd, addresses: this.addresses, vote: this.vote };
    try {
      await this.#durable.write(encode(kept));
      return true;
    } catch (error) {
      this.#log.error({ cause: messageOf(error) }, 'membership cannot write to the data folder, so it cannot vote');
      return false;
    }
  }
}
