// The app that the simulator runs. Each state records enough of its past for a check to see a loss, a repeat or a swap.

import { type Clock, sleep } from '../../src/base/world.ts';
import { type Context, defineApp, event, list, topic, unit } from '../../src/index.ts';
import { erasableUnits, SignedUp } from '../erasing/units.ts';
import type { SimulatedClock } from '../simulator/clock.ts';
import { eventTimeUnits } from './event-time/units.ts';
import { diaryOf, editionAt } from './features/diary.ts';
import { featureUnitsAt } from './features/units.ts';
import { pageUnitsOf, Spoken } from './pages/units.ts';
import { Provider, paymentUnitsOf } from './payments.ts';
import { Bank } from './workflows/bank.ts';
import { type CallBank, orderUnitsOf } from './workflows/units.ts';

type Op = { key: string; op: string };
type Money = { from: string; to: string; amount: number; op: string };

export const Append = event<Op>('append', { key: 'key' }).returns<number>();
export const AppendSlowly = event<Op & { delayMs: number }>('append-slowly', { key: 'key' }).returns<number>();
/** Appends, and then throws. */
export const Spoil = event<Op>('spoil', { key: 'key' }).returns<number>();
export const Length = event<{ key: string }>('length', { key: 'key' }).returns<number>();
export const Appended = topic<string>('appended');

export const Transfer = event<Money>('transfer', { key: 'from' }).returns<string>();
const Credit = event<Money & { serial: number }>('credit', { key: 'to' }).returns<string>();

export const Arm = event<Op & { delayMs: number }>('arm', { key: 'key' });
/** Replies whether the timer had yet to fire. */
export const Disarm = event<Op>('disarm', { key: 'key' }).returns<boolean>();
const Ring = event<Op>('ring', { key: 'key' });

const logState = () => ({ length: 0, ops: list<string>() });

function append({ op }: Op, ctx: Context<ReturnType<typeof logState>, number>): void {
  ctx.state.ops.push(op);
  ctx.publish(Appended, op);
  ctx.reply(++ctx.state.length);
}

export const logsOn = (clock: Clock) =>
  unit('logs', { state: logState })
    .on(Append, append)
    .on(AppendSlowly, async (payload, ctx) => {
      append(payload, ctx);
      // With no delay, it ends within its batch.
      await (payload.delayMs > 0 && sleep(clock, payload.delayMs));
    })
    .on(Spoil, (payload, ctx) => {
      append(payload, ctx);
      throw new Error('spoiled');
    })
    .query(Length, (_, ctx) => ctx.state.length);

export const accounts = unit('accounts', {
  state: () => ({
    balance: 0,
    sent: {} as Record<string, number>,
    received: {} as Record<string, number>,
    credited: [] as string[],
    outOfOrder: 0,
  }),
})
  .on(Transfer, (money, { state, emit }) => {
    state.balance -= money.amount;
    // Some go in parts, so that there are runs of emits. The last part is the one that is booked.
    const parts = 1 + (money.amount % 3);
    for (let part = 1; part <= parts; part++) {
      state.sent[money.to] = (state.sent[money.to] ?? 0) + 1;
      const share = part < parts ? { amount: 1, op: '' } : { amount: money.amount - (parts - 1) };
      emit(Credit, { ...money, ...share, serial: state.sent[money.to]! });
    }
  })
  .on(Credit, ({ from, amount, op, serial }, { state, reply }) => {
    if (serial !== (state.received[from] ?? 0) + 1) state.outOfOrder++;
    state.received[from] = serial;
    state.balance += amount;
    if (!op) return;
    state.credited.push(op);
    reply(op);
  });

export const alarms = unit('alarms', { state: () => ({ rung: [] as string[] }) })
  .on(Arm, ({ key, op, delayMs }, ctx) => {
    if (!ctx.state.rung.includes(op)) ctx.timer(op, delayMs, Ring, { key, op });
  })
  .on(Disarm, ({ op }, ctx) => {
    ctx.cancel(op);
    ctx.reply(!ctx.state.rung.includes(op));
  })
  .on(Ring, ({ op }, ctx) => {
    ctx.state.rung.push(op);
  });

/** The bank answers after a while. A node that has crashed calls nobody. */
export const bankOn =
  (clock: Clock, bank: Bank): CallBank =>
  async (call) => {
    const serial = (clock as SimulatedClock).state === 'crashed' ? 0 : bank.take(call, clock);
    await sleep(clock, call.order.cents);
    return serial;
  };

export const appOn = (clock: Clock, version = 1, provider = new Provider(), bank = new Bank(), newId?: () => string) =>
  defineApp({
    units: [
      logsOn(clock),
      accounts,
      alarms,
      ...paymentUnitsOf(provider),
      ...featureUnitsAt(version),
      diaryOf(editionAt(version)).diary,
      ...eventTimeUnits,
      ...orderUnitsOf(bankOn(clock, bank)),
      ...erasableUnits,
      ...pageUnitsOf(newId),
    ],
    topics: [Appended, diaryOf(editionAt(version)).Noted, SignedUp, Spoken],
  });
