// A voter's half of the register. `model/register.pml` checks these rules.
import type { Clock } from '../base/world.ts';
import type { Value } from './register.ts';

/** Names one tenure. The folder breaks ties, so no two nodes use the same ballot. */
export interface Ballot {
  readonly round: number;
  readonly folder: string;
}

export interface Accepted {
  readonly ballot: Ballot;
  /** Counts the values set under that ballot. */
  readonly sequence: number;
  readonly value: Value;
}

/** All that a voter must remember. */
export interface Vote {
  readonly promised: Ballot;
  readonly accepted?: Accepted | undefined;
}

export const blankVote: Vote = { promised: { round: 0, folder: '' } };

export type Ask =
  /** Would a `prepare` be heard? It changes nothing, so a node that is cut off cannot spoil a sound tenure. */
  | { readonly kind: 'poll'; readonly folder: string; readonly patienceMs: number }
  | { readonly kind: 'prepare'; readonly ballot: Ballot; readonly patienceMs: number }
  | ({ readonly kind: 'accept' } & Accepted)
  | { readonly kind: 'renew' | 'release'; readonly ballot: Ballot };

export interface Answer extends Vote {
  readonly isGranted: boolean;
}

export interface VoteStore {
  /** Includes what is still being saved. */
  readonly vote: Vote;
  /** Resolves to whether this vote, or a later one, is on disk. */
  saveVote(vote: Vote): Promise<boolean>;
}

export function compareBallots(a: Ballot, b: Ballot): number {
  return a.round - b.round || (a.folder === b.folder ? 0 : a.folder < b.folder ? -1 : 1);
}

export function isLater(a: Accepted, b: Accepted | undefined): boolean {
  return !b || (compareBallots(a.ballot, b.ballot) || a.sequence - b.sequence) > 0;
}

export class Acceptor {
  readonly #clock: Clock;
  readonly #store: VoteStore;
  /** Who was heard last. This only keeps rivals from duelling: safety rests on ballots alone. */
  #holder: { readonly folder: string; readonly heardMs: number; readonly isPreparing: boolean } | undefined;
  #saving = 0;

  constructor(clock: Clock, store: VoteStore) {
    this.#clock = clock;
    this.#store = store;
  }

  /** Resolves to nothing if the disk failed. */
  async answer(ask: Ask): Promise<Answer | undefined> {
    const { promised, accepted } = this.#store.vote;
    if (ask.kind === 'poll') return { isGranted: this.#isFreeFor(ask.folder, ask.patienceMs), promised };
    const order = compareBallots(ask.ballot, promised);
    if (order < 0) return { isGranted: false, promised };

    switch (ask.kind) {
      case 'prepare': {
        // Of two rivals that prepare at once the higher must get through, or both would wait.
        const isFree = this.#holder?.isPreparing || this.#isFreeFor(ask.ballot.folder, ask.patienceMs);
        if (order === 0 || !isFree) return { isGranted: false, promised };
        const isSaved = await this.#save({ promised: ask.ballot, accepted }, true);
        return isSaved ? { isGranted: true, promised: ask.ballot, accepted } : undefined;
      }
      case 'accept': {
        const { ballot, sequence, value } = ask;
        const latest = isLater(ask, accepted) ? { ballot, sequence, value } : accepted;
        const isSaved = await this.#save({ promised: ballot, accepted: latest }, false);
        return isSaved ? { isGranted: true, promised: ballot } : undefined;
      }
      case 'renew':
        this.#hear(ask.ballot, false);
        return { isGranted: true, promised };
      case 'release':
        this.#holder = undefined;
        return { isGranted: true, promised };
    }
  }

  /** That holder has crashed, so rivals need not wait for it. */
  forget(folder: string): void {
    if (this.#holder?.folder === folder) this.#holder = undefined;
  }

  async #save(vote: Vote, isPreparing: boolean): Promise<boolean> {
    this.#hear(vote.promised, isPreparing);
    this.#saving++;
    const isSaved = await this.#store.saveVote(vote);
    this.#saving--;
    // Our own slow disk is not the holder's silence.
    if (this.#holder) this.#holder = { ...this.#holder, heardMs: this.#clock.now() };
    return isSaved;
  }

  #hear({ folder }: Ballot, isPreparing: boolean): void {
    this.#holder = { folder, heardMs: this.#clock.now(), isPreparing };
  }

  #isFreeFor(folder: string, patienceMs: number): boolean {
    const holder = this.#holder;
    if (!holder || holder.folder === folder) return true;
    return this.#saving === 0 && this.#clock.now() - holder.heardMs >= patienceMs;
  }
}
