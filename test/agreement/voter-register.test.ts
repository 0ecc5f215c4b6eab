import { describe, expect, test } from 'vitest';
import { Acceptor, blankVote } from '../../src/agreement/acceptor.ts';
import { VoterRegister } from '../../src/agreement/voter-register.ts';
import { seededRandom } from '../../src/base/random.ts';
import { sleep } from '../../src/base/world.ts';
import { Scheduler, SimulatedClock } from '../simulator/clock.ts';
import { registerContract } from './contract.ts';

function makeRig({ count = 3, seed = 1, loss = 0, delayMs = 2 } = {}) {
  const scheduler = new Scheduler();
  const clock = new SimulatedClock(scheduler);
  const random = seededRandom(seed);
  const parties = Array.from({ length: count }, (_, at) => ({ id: `n${at}`, folder: `${at}`, address: `n${at}:1` }));
  const stores = parties.map(() => ({
    vote: blankVote,
    async saveVote(vote) {
      this.vote = vote;
      return true;
    },
  }));
  const acceptors = stores.map((store) => new Acceptor(clock, store));
  const cutOff = new Set();
  const travel = async (from, to) => {
    await sleep(clock, random() * delayMs);
    return from === to || (!cutOff.has(from) && !cutOff.has(to) && random() >= loss);
  };
  const registers = parties.map(({ folder }, from) => {
    return new VoterRegister(
      clock,
      () => folder,
      stores[from],
      async (voter, ask) => {
        const to = Number(voter.folder);
        const answer = (await travel(from, to)) ? await acceptors[to].answer(ask) : undefined;
        return (await travel(to, from)) ? answer : undefined;
      },
    );
  });
  return {
    clock,
    random,
    registers,
    parties,
    settle: (promise) => scheduler.settle(promise),
    pass: (ms) => scheduler.run(ms),
    setReachable: (node, isReachable) => (isReachable ? cutOff.delete(node) : cutOff.add(node)),
  };
}

describe('the register among voters', () => registerContract(makeRig));

test('rivals that change the voters over a lossy network agree on one history', async () => {
  let agreedInAll = 0;
  for (let seed = 1; seed <= 60; seed++) {
    const { clock, random, registers, parties, settle } = makeRig({ count: 5, seed, loss: 0.1, delayMs: 10 });
    await registers[0].create({ bytes: new Uint8Array(), voters: [parties[0]] });
    let agreed = '';
    const agree = ({ bytes }) => {
      const history = Buffer.from(bytes).toString();
      expect(history.startsWith(agreed) || agreed.startsWith(history), `seed ${seed}`).toBe(true);
      if (history.length > agreed.length) agreed = history;
    };
    const compete = async (register, node) => {
      for (let round = 0; round < 20; round++) {
        await sleep(clock, random() * 150);
        const tenure = await register.take(0);
        for (let { value } = tenure; value && random() < 0.9; ) {
          agree(value);
          const party = parties[Math.floor(random() * parties.length)];
          const others = value.voters.filter((voter) => voter !== party);
          const voters = others.length < value.voters.length && others.length > 0 ? others : [...others, party];
          value = { bytes: Buffer.concat([value.bytes, Buffer.from(`${node}.${round} `)]), voters };
          if (!(await tenure.set(value))) break;
        }
      }
    };
    await settle(Promise.all(registers.map(compete)));
    agreedInAll += agreed.split(' ').length - 1;
  }
  expect(agreedInAll).toBeGreaterThan(600);
});

test('a voter whose disk fails promises nothing', async () => {
  const acceptor = new Acceptor(new SimulatedClock(new Scheduler()), { vote: blankVote, saveVote: async () => false });
  expect(await acceptor.answer({ kind: 'prepare', ballot: { round: 1, folder: 'a' }, patienceMs: 0 })).toBeUndefined();
});
