import { expect, test } from 'vitest';
import type { Party, Register, Tenure, Value } from '../../src/agreement/register.ts';

/** An empty register, and three nodes' handles on it. */
export interface RegisterRig {
  readonly registers: readonly Register[];
  readonly parties: readonly Party[];
  /** Lets time pass until the promise settles. On a real clock it returns the promise. */
  settle<T>(promise: Promise<T>): Promise<T>;
  pass(ms: number): Promise<void>;
  /** Cuts one node off from the back end, or connects it again. */
  setReachable(node: number, isReachable: boolean): void;
}

const patienceMs = 300;

/** What the keeper relies on, whatever keeps the value. */
export function registerContract(makeRig: () => Promise<RegisterRig> | RegisterRig): void {
  async function begin() {
    const rig = await makeRig();
    const { registers, parties, settle } = rig;
    const value = (text: string, voters = 3): Value => {
      return { bytes: Buffer.from(text), voters: registers[0].hasVoters ? parties.slice(0, voters) : [] };
    };
    const tryTake = async (node: number) => {
      const taken = await settle(registers[node].take(patienceMs));
      return 'value' in taken ? taken : undefined;
    };
    /** A back end may have to watch the holder for a whole patience before it knows. */
    const take = async (node: number): Promise<Tenure> => {
      for (let tries = 0; tries < 100; tries++) {
        const tenure = await tryTake(node);
        if (tenure) return tenure;
        await rig.pass(patienceMs / 6);
      }
      throw new Error(`node ${node} never took the register`);
    };
    expect(await settle(registers[0].peek())).toBeUndefined();
    await settle(registers[0].create(value('founded', 1)));
    const first = await take(0);
    expect(textOf(first.value)).toBe('founded');
    for (const voters of [2, 3]) expect(await settle(first.set(value('first', voters)))).toBe(true);
    await rig.pass(20);
    return { ...rig, value, take, tryTake, first };
  }

  test('the first value is created once', async () => {
    const { registers, settle, value } = await begin();
    await settle(registers[0].create(value('again', 1)));
    expect(textOf(await settle(registers[0].peek()))).toBe('first');
  });

  test('nobody takes the register while its holder renews', async () => {
    const { settle, pass, tryTake, first } = await begin();
    for (let round = 0; round < 8; round++) {
      expect(await settle(first.renew())).toBe(true);
      expect(await tryTake(1)).toBeUndefined();
      await pass(patienceMs / 4);
    }
  });

  test('a silent holder is succeeded with its last value, and can then neither set nor renew', async () => {
    const { settle, value, take, first } = await begin();
    const second = await take(1);
    expect(textOf(second.value)).toBe('first');
    expect(await settle(first.renew())).toBe(false);
    expect(await settle(first.set(value('stale')))).toBe(false);
    expect(await settle(second.set(value('second')))).toBe(true);
    expect(textOf((await take(2)).value)).toBe('second');
  });

  test('a register that was released is taken without the wait', async () => {
    const { pass, tryTake, first } = await begin();
    first.release();
    await pass(patienceMs / 4);
    expect(await tryTake(1)).toBeDefined();
  });

  test('of rivals that take at once, at most one is left with a tenure', async () => {
    const { registers, settle, pass, value, first } = await begin();
    first.release();
    await pass(patienceMs / 4);
    const taken = await settle(Promise.all(registers.map((register) => register.take(patienceMs))));
    const sets = await settle(Promise.all(taken.map((one) => 'value' in one && one.set(value('mine')))));
    expect(sets.filter(Boolean).length).toBeLessThanOrEqual(1);
  });

  test('a node that is cut off gets answers, not errors, and says what it waits for', async () => {
    const { registers, settle, setReachable, value, take, first } = await begin();
    setReachable(0, false);
    expect(await settle(first.renew())).toBe(false);
    expect(await settle(first.set(value('unheard')))).toBe(false);
    expect(await settle(registers[0].take(patienceMs))).toEqual({ waitingFor: expect.any(String) });
    const second = await take(1);
    expect(await settle(second.set(value('second')))).toBe(true);
    setReachable(0, true);
    expect(textOf((await take(0)).value)).toBe('second');
  });
}

function textOf(value: Value | undefined): string | undefined {
  return value && Buffer.from(value.bytes).toString();
}
