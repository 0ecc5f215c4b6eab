import { defineApp, event, list, SlotmeshError, topic, unit, workflow } from 'slotmesh';
import { z } from 'zod';
import { type Clock, sleep } from '../../src/base/world.ts';
import type { Limits } from '../../src/engine/admission.ts';
import type { SubjectLimits } from '../../src/gateway/subjects.ts';
import { SimulatedCluster } from '../simulator/cluster.ts';
import { SimulatedGateways } from '../simulator/pages.ts';

const line = z.object({ room: z.string().toLowerCase(), other: z.string().default(''), text: z.any().default('') });
const Lines = topic<unknown>('lines');
export const Spoil = event<{ room: string }>('spoil', { key: 'room' });
const Pass = event<{ room: string; to: string; next: string }>('pass', { key: 'room' });
const Slow = event<{ room: string; ms: number }>('slow', { key: 'room' });
const Who = event<{ room: string }>('who', { key: 'room' });
const Begin = event<{ room: string }>('begin', { key: 'room' });
const Go = event<{ room: string }>('go', { key: 'room' });
const Anywhere = event<string>('anywhere');
/** As a schema does that asks another cluster. */
const Picky = event('picky', {
  schema: z.any().transform((code) => {
    throw new SlotmeshError(code, 'no luck');
  }),
});
const Length = event<{ room: string }>('length', { key: 'room' });

export const switches = { spoils: true };

/** From version 2 on, a line is keyed by another field. */
function appOn(clock: Clock, version: number) {
  const Say = event('say', { key: version === 1 ? 'room' : 'other', schema: line });
  const room = unit('room', { state: () => ({ lines: list<unknown>(), seen: [] as unknown[] }) })
    .on(Say, ({ text }, ctx) => {
      ctx.publish(Lines, text);
      ctx.reply(ctx.state.lines.push(text) as never);
    })
    .on(Who, (_, ctx) => void ctx.state.seen.push(ctx.subject ?? 'nobody'))
    .on(Pass, ({ to, next }, ctx) => {
      if (next === 'timer') ctx.timer('who', 10, Who, { room: to });
      else ctx.emit(next === 'who' ? Who : Spoil, { room: to });
    })
    .on(Spoil, (_, ctx) => {
      if (switches.spoils) throw new Error(`no luck\n${new Error('inner').stack}`);
      ctx.state.seen.push(ctx.subject);
    })
    .on(Slow, async ({ ms }, ctx) => {
      await sleep(clock, ms);
      ctx.reply(ms as never);
    })
    .query(Length, (_, ctx) => ctx.state.lines.length as never);
  const echo = unit('echo')
    .on(Anywhere, (text, ctx) => ctx.reply(text as never))
    .on(Picky, () => {});
  const errand = workflow(
    'errand',
    Begin,
    async ({ room }, work) => {
      await work.sleep(100);
      await work.call(Who, { room });
      await work.wait(Go);
      await work.call(Who, { room });
      return work.subject as never;
    },
    { waitsFor: [Go] },
  );
  return defineApp({ units: [room, echo, errand], topics: [Lines] });
}

const inRooms = (...names: string[]) => names.map((name) => ({ name, keyPrefix: 'r' }));
export const rules = {
  send: [
    ...inRooms('say', 'spoil', 'pass', 'slow', 'who', 'begin', 'go', 'length', 'gone'),
    { name: 'anywhere' },
    { name: 'picky' },
  ],
  read: inRooms('room'),
  subscribe: inRooms('lines'),
};

/** A simulated cluster whose machines all serve pages. */
export async function rigOf(count: number, limits: Partial<SubjectLimits> = {}, engineLimits: Partial<Limits> = {}) {
  const cluster = new SimulatedCluster(1, { app: appOn, settings: { slots: 8, copies: Math.min(2, count) } });
  cluster.limits = engineLimits;
  await cluster.found(count);
  const gateways = new SimulatedGateways(cluster, limits);
  const { scheduler } = cluster;
  const client = await cluster.connect();
  const done = <Value>(promise: Promise<Value>, withinMs?: number) => scheduler.settle(promise, withinMs);
  const open = (subject = 'ann', machines = cluster.machines) =>
    done(gateways.open({ token: gateways.token(subject, rules) }, machines));
  const stateOf = async (room: string) =>
    ((await done(client.get('room', room))) ?? { lines: [], seen: [] }) as { lines: unknown[]; seen: unknown[] };
  /** The machine to which the page is connected. */
  const gatewayOf = ({ endpoint }) =>
    cluster.machines.find((it) => [...endpoint.links].some((link) => link.to === it.address))!;
  return { cluster, gateways, scheduler, client, done, open, stateOf, gatewayOf };
}

/** Reads a stream in the background. */
export function gather<Item>(stream: AsyncIterable<Item>) {
  const gathered = { items: [] as Item[], end: undefined as unknown };
  (async () => {
    for await (const item of stream) gathered.items.push(item);
  })().then(
    () => Object.assign(gathered, { end: 'done' }),
    (error) => Object.assign(gathered, { end: error }),
  );
  return gathered;
}
