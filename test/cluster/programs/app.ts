// The app of the fault tests and the chaos test. Its states keep enough history to show any loss, repeat or swap.
import { setTimeout as sleep } from 'node:timers/promises';
import { defineApp, event, list, map, topic, unit } from 'slotmesh';

type Keyed = { key: string };
type Payment = { from: string; to: string; amount: number };
export type Numbered = { key: string; number: number };

export const Transfer = event<Payment>('transfer', { key: 'from' }).returns<number>();
const Credit = event<Payment>('credit', { key: 'to' }).returns<number>();

export const account = unit('account', { state: () => ({ balance: 0, paid: map<number>() }) })
  .on(Transfer, (payment, ctx) => {
    ctx.state.balance -= payment.amount;
    ctx.state.paid.set(payment.to, (ctx.state.paid.get(payment.to) ?? 0) + payment.amount);
    ctx.emit(Credit, payment);
  })
  .on(Credit, ({ amount }, ctx) => {
    ctx.state.balance += amount;
    ctx.reply(amount);
  });

export const Step = event<Numbered>('step', { key: 'key' });
const Echo = event<Numbered>('echo', { key: ({ key }) => `echo of ${key}` });
export const Echoes = topic<Numbered>('echoes');

export const steps = unit('steps', { state: () => ({ numbers: list<number>() }) }).on(Step, (step, ctx) => {
  ctx.state.numbers.push(step.number);
  ctx.emit(Echo, step);
});

export const echoes = unit('echoes', { state: () => ({ numbers: list<number>() }) }).on(Echo, async (step, ctx) => {
  // Uneven waits would swap a key's events if they ran side by side.
  await sleep(step.number % 3);
  ctx.state.numbers.push(step.number);
  ctx.publish(Echoes, step);
});

export const Arm = event<Keyed & { delayMs: number }>('arm', { key: 'key' });
const Ring = event<Keyed>('ring', { key: 'key' });
const Misfire = event<Keyed>('misfire', { key: 'key' });

export const alarm = unit('alarm', { state: () => ({ rings: 0, misfires: 0 }) })
  .on(Arm, ({ key, delayMs }, ctx) => {
    ctx.timer('ring', delayMs, Ring, { key });
    // Both are overdue after an outage, and the first must still cancel the second.
    ctx.timer('cancelled', delayMs + 100, Misfire, { key });
  })
  .on(Ring, (_, ctx) => {
    ctx.state.rings += 1;
    ctx.cancel('cancelled');
  })
  .on(Misfire, (_, ctx) => {
    ctx.state.misfires += 1;
  });

export const Add = event<Keyed>('add', { key: 'key' }).returns<number>();
export const Time = event<Keyed>('time', { key: 'key' }).returns<number>();
export const Spin = event<Keyed & { forMs: number }>('spin', { key: 'key' }).returns<number>();
export const Crash = event<Keyed>('crash', { key: 'key' });
export const CrashLater = event<Keyed>('crash-later', { key: 'key' });

export const counter = unit('counter', { state: () => ({ total: 0 }) })
  .on(Add, (_, ctx) => ctx.reply(++ctx.state.total))
  .query(Time, (_, ctx) => ctx.now)
  .on(Spin, ({ forMs }, ctx) => {
    for (const endMs = performance.now() + forMs; performance.now() < endMs; );
    ctx.reply(++ctx.state.total);
  })
  .on(Crash, () => void process.kill(process.pid, 'SIGKILL'))
  .on(CrashLater, async () => {
    await sleep(5);
    process.kill(process.pid, 'SIGKILL');
  });

export const Hang = event<Keyed>('hang', { key: 'key' });
export const Overstay = event<Keyed>('overstay', { key: 'key' });

export const hasty = unit('hasty', { state: () => ({ isTouched: false }), timeoutMs: 300 })
  .on(Hang, () => {
    for (;;);
  })
  .on(Overstay, async (_, ctx) => {
    const { state, signal } = ctx;
    await new Promise((resolve) => signal.addEventListener('abort', resolve));
    state.isTouched = true;
    await new Promise(() => {});
  });

export const Put = event<Keyed & { bytes: Uint8Array }>('put', { key: 'key' });

export const blob = unit('blob', { state: () => ({ bytes: new Uint8Array() as Uint8Array }) }).on(
  Put,
  ({ bytes }, ctx) => {
    ctx.state.bytes = bytes;
  },
);

export const Pack = event<Keyed>('pack', { key: 'key' }).returns<number>();

/** A bulky state, of which every byte follows from its key and its count. */
export const crateAt = (key: string, count: number) => ({ count, filling: ''.padEnd(100_000, `${key} ${count} `) });

export const crate = unit('crate', { state: () => ({ count: 0, filling: '' }) }).on(Pack, ({ key }, ctx) => {
  ctx.reply(Object.assign(ctx.state, crateAt(key, ctx.state.count + 1)).count);
});

export default defineApp({ units: [account, steps, echoes, alarm, counter, hasty, blob, crate], topics: [Echoes] });
