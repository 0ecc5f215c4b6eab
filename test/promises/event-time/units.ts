// Windows and a join behind keyless hops. The simulator and the chaos test both run them.
import { event, join, list, unit, window } from 'slotmesh';
import type { Timed } from './plain.ts';

export const latenessMs = 200;
export const spans = { tumblingMs: 400, slidingMs: 600, slideMs: 300, gapMs: 250, withinMs: 120, totalMs: 1200 };

export const Raw = event<Timed>('raw');
const Parsed = event<Timed>('parsed');
const Left = event<Timed>('left', { key: 'key', time: 'time' });
const Right = event<Timed>('right', { key: 'key', time: 'time' });
const Part = event<{ time: number; ids: number[] }>('part', { key: () => 'all', time: 'time' });
const Result = event<{ name: string; text: string }>('result', { key: 'name' });

/** Some events fail until they are this old, and so are between hops for many times the lateness. */
const stuckMs = 1200;

const parse = unit('parse', { attempts: 20 })
  .on(Raw, (timed, ctx) => ctx.emit(timed.id % 3 === 0 ? Parsed : timed.isLeft ? Left : Right, timed))
  .on(Parsed, async (timed, ctx) => {
    if (timed.id % 21 === 0 && ctx.now < timed.time + stuckMs) throw new Error('not yet');
    ctx.emit(timed.isLeft ? Left : Right, timed);
  });

export const textOf = (key: string, start: number, end: number, ids: readonly number[]): string =>
  `${key} ${start} ${end} ${ids.toSorted((a, b) => a - b)}`;

const windowOf = (name: string, shape: { size: number; slide?: number } | { gap: number }) =>
  window(name, { ...shape, lateness: latenessMs, state: () => [] as number[] })
    .on(Left, ({ id }, ctx) => void ctx.state.push(id))
    .on(Right, ({ id }, ctx) => void ctx.state.push(id))
    .close(({ key, start, end, state, emit }) => {
      emit(Result, { name, text: textOf(key, start, end, state) });
      if (name === 'fed-sliding') emit(Part, { time: start, ids: state });
    });

/** Its feeder's results bear their windows' starts, and it has no lateness at all. */
const total = window('fed-total', { size: spans.totalMs, lateness: 0, state: () => [] as number[] })
  .on(Part, ({ ids }, ctx) => void ctx.state.push(...ids))
  .close(({ key, start, end, state, emit }) =>
    emit(Result, { name: 'fed-total', text: textOf(key, start, end, state) }),
  );

const name = 'fed-join';
const pairs = join(name, { left: Left, right: Right, withinMs: spans.withinMs, lateness: latenessMs })
  .match((left, right, ctx) => ctx.emit(Result, { name, text: `${left.id}+${right.id}` }))
  .unmatched(Left, ({ id }, ctx) => ctx.emit(Result, { name, text: `${id}+` }))
  .unmatched(Right, ({ id }, ctx) => ctx.emit(Result, { name, text: `+${id}` }));

export const results = unit('results', { state: () => ({ texts: list<string>() }) }).on(
  Result,
  ({ text }, ctx) => void ctx.state.texts.push(text),
);

export const eventTimeUnits = [
  parse,
  windowOf('fed-tumbling', { size: spans.tumblingMs }),
  windowOf('fed-sliding', { size: spans.slidingMs, slide: spans.slideMs }),
  windowOf('fed-gap', { gap: spans.gapMs }),
  total,
  pairs,
  results,
];
