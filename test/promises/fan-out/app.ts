import type { Random } from '../../../src/base/random.ts';
import type { Clock } from '../../../src/base/world.ts';
import { defineApp, event, list, map, topic, unit } from '../../../src/index.ts';
import { partitionOf } from '../../../src/wire/partitions.ts';

export type Move = readonly [kind: (typeof kinds)[number], at: number, value: number];

const kinds = [
  'set',
  'set',
  'set',
  'delete',
  'mark',
  'requeue',
  'push',
  'push',
  'unshift',
  'pop',
  'shift',
  'put',
  'clear',
] as const;

export const Play = event<{ key: string; moves: readonly Move[] }>('play', { key: 'key' });
export const Fill = event<{ key: string; count: number }>('fill', { key: 'key' });
export const Played = topic<number>('played');

export interface Room {
  plays: number;
  seats: Pick<Map<string, { value: number }>, 'set' | 'get' | 'delete' | 'clear' | 'keys'>;
  log: Pick<number[], 'push' | 'unshift' | 'pop' | 'shift' | 'length'> & { set?(at: number, value: number): void };
}

export function drawMoves(random: Random): Move[] {
  const below = (limit: number): number => Math.floor(random() * limit);
  return Array.from({ length: below(5) }, () => [kinds[below(kinds.length)]!, below(8), below(3)]);
}

/** Works on a stored state, and on one made of a Map and an array. */
export function play(room: Room, moves: readonly Move[]): void {
  const { seats, log } = room;
  room.plays++;
  for (const [kind, at, value] of moves) {
    const seat = `seat/${at}`;
    if (kind === 'set') seats.set(seat, { value });
    else if (kind === 'delete') seats.delete(seat);
    else if (kind === 'mark') Object.assign(seats.get(seat) ?? {}, { value });
    else if (kind === 'requeue') {
      // The entries in the middle of such a run keep their rows as they are, and yet change their places.
      for (const key of [...seats.keys()].slice(0, at)) {
        const entry = seats.get(key)!;
        seats.delete(key);
        seats.set(key, entry);
      }
    } else if (kind === 'push' || kind === 'unshift') log[kind](value, at);
    else if (kind === 'pop' || kind === 'shift') log[kind]();
    else if (kind === 'clear') {
      if (at === 0) seats.clear();
    } else if (at < log.length) log.set ? log.set(at, value) : Object.assign(log, { [at]: value });
  }
}

/** Version 2 gives the state a further field. */
export function appOn(
  _: Clock,
  version: number,
  { retainMs = 3_600_000, idleMs = undefined as number | undefined } = {},
) {
  const played = topic<number>('played', { retain: retainMs });
  const state = () => ({
    plays: 0,
    seats: map<{ value: number }>(),
    log: list<number>(),
    ...(version > 1 && { added: map() }),
  });
  const room = unit('room', { state, idleMs })
    .on(Play, ({ moves }, ctx) => {
      play(ctx.state, moves);
      ctx.publish(played, ctx.state.plays);
    })
    .on(Fill, ({ count }, { state }) => {
      for (let at = 0; at < count; at++) state.seats.set(`filled ${state.log.push(at)}`, { value: at });
    });
  return defineApp({ units: [room], topics: [played] });
}

/** Keys whose publications go to one partition. */
export function neighbours(count: number): string[] {
  const keys: string[] = [];
  for (let at = 0; keys.length < count; at++) if (partitionOf(`room${at}`) === 0) keys.push(`room${at}`);
  return keys;
}
