// The register on a majority of voters: CASPaxos, with one prepare for a whole tenure and the voters in the value.
import { invariant } from '../base/errors.ts';
import type { Clock } from '../base/world.ts';
import { type Answer, type Ask, type Ballot, compareBallots, isLater, type VoteStore } from './acceptor.ts';
import type { Denial, Party, Register, Tenure, Value } from './register.ts';

/** Carries a question to a voter's `Acceptor`. Resolves to nothing if no answer can be had. */
export type Producer = (voter: Party, ask: Ask) => Promise<Answer | undefined>;

interface Tally {
  readonly isWon: boolean;
  readonly granted: readonly Answer[];
  readonly absent: readonly Party[];
}

/** After one refusal the others get this long, so that a dead voter's silence does not hold up the next try. */
const stragglersMs = 50;

export class VoterRegister implements Register {
  readonly hasVoters = true;
  readonly #clock: Clock;
  readonly #folder: () => string;
  readonly #store: VoteStore;
  readonly #producer: Producer;
  /** The highest ballot that any voter has shown, or that this node has tried. */
  #highest: Ballot = { round: 0, folder: '' };

  constructor(clock: Clock, folder: () => string, store: VoteStore, producer: Producer) {
    this.#clock = clock;
    this.#folder = folder;
    this.#store = store;
    this.#producer = producer;
  }

  async peek(): Promise<Value | undefined> {
    return this.#store.vote.accepted?.value;
  }

  async create(value: Value): Promise<void> {
    invariant(value.voters.length === 1 && value.voters[0]!.folder === this.#folder(), 'a founder is the only voter');
    const { promised, accepted } = this.#store.vote;
    if (!accepted) await this.#store.saveVote({ promised, accepted: { ballot: promised, sequence: 0, value } });
  }

  async take(patienceMs: number): Promise<Tenure | Denial> {
    let latest = this.#store.vote.accepted;
    const folder = this.#folder();
    if (!latest?.value.voters.some((voter) => voter.folder === folder)) return {};
    const poll = await this.#gather([latest.value.voters], { kind: 'poll', folder, patienceMs });
    if (!poll.isWon) return denial(latest.value.voters, poll);

    // A later value may name other voters, and then it is their majority that must promise.
    for (;;) {
      const { voters } = latest.value;
      const ballot = { round: this.#highest.round + 1, folder };
      this.#highest = ballot;
      const promises = await this.#gather([voters], { kind: 'prepare', ballot, patienceMs });
      if (!promises.isWon) return denial(voters, promises);
      for (const { accepted } of promises.granted) if (accepted && isLater(accepted, latest)) latest = accepted;
      if (distance(voters, latest.value.voters) > 0) continue;

      // Until it is accepted under this ballot, the value may yet lose to one that no promise showed.
      const tenure = this.#tenure(ballot, latest.value);
      return (await tenure.set(latest.value)) ? tenure : {};
    }
  }

  #tenure(ballot: Ballot, taken: Value): Tenure {
    let { voters } = taken;
    let sequence = 0;
    let isBroken = false;
    // One voter that promised higher ends the tenure, though a majority may remain: a new ballot wins it back.
    const isOver = (): boolean => isBroken || compareBallots(this.#highest, ballot) > 0;
    return {
      value: taken,
      set: async (value) => {
        invariant(distance(voters, value.voters) <= 1, 'voters change one at a time');
        if (isOver()) return false;
        const ask = { kind: 'accept', ballot, sequence: sequence++, value } as const;
        const { isWon } = await this.#gather([voters, value.voters], ask);
        if (isWon) voters = value.voters;
        else isBroken = true;
        return isWon;
      },
      renew: async () => !isOver() && (await this.#gather([voters], { kind: 'renew', ballot })).isWon,
      release: () => {
        isBroken = true;
        void this.#gather([voters], { kind: 'release', ballot });
      },
    };
  }

  /** Asks all, and resolves as soon as a majority of each set has granted, or one set's no longer can. */
  #gather(sets: readonly (readonly Party[])[], ask: Ask): Promise<Tally> {
    const voters = new Map(sets.flat().map((voter) => [voter.folder, voter]));
    const outcomes = new Map<string, boolean>();
    const granted: Answer[] = [];
    const absent: Party[] = [];
    const count = (set: readonly Party[], outcome: boolean): number =>
      set.filter(({ folder }) => outcomes.get(folder) === outcome).length;

    return new Promise((resolve) => {
      const end = (isWon: boolean): void => resolve({ isWon, granted, absent });
      const hear = (voter: Party, answer: Answer | undefined): void => {
        outcomes.set(voter.folder, answer?.isGranted ?? false);
        if (answer && compareBallots(answer.promised, this.#highest) > 0) this.#highest = answer.promised;
        if (!answer) absent.push(voter);
        else if (answer.isGranted) granted.push(answer);

        if (sets.every((set) => 2 * count(set, true) > set.length)) end(true);
        else if (sets.some((set) => 2 * count(set, false) >= set.length)) end(false);
        else if (answer?.isGranted === false && ask.kind === 'poll') this.#clock.after(stragglersMs, () => end(false));
      };
      for (const voter of voters.values()) void this.#producer(voter, ask).then((answer) => hear(voter, answer));
    });
  }
}

function denial(voters: readonly Party[], { absent }: Tally): Denial {
  if (2 * absent.length < voters.length) return {};
  const names = absent.map(({ id, address }) => `${id} (${address})`).sort();
  const majority = (voters.length >> 1) + 1;
  return { waitingFor: `${names.join(', ')}: ${majority} of the ${voters.length} voters must answer` };
}

/** How many voters are in one set and not in the other. */
function distance(some: readonly Party[], others: readonly Party[]): number {
  const shared = some.filter((voter) => others.some(({ folder }) => folder === voter.folder)).length;
  return some.length + others.length - 2 * shared;
}
