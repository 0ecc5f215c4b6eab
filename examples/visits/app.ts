// Visits, and the ten busiest paths, from an Apache access log. A visit ends after 30 minutes without a request.
//
//   slotmesh run examples/visits/app.ts examples/visits/sample.log --event line
//   slotmesh run examples/visits/app.ts examples/visits/sample.log --event line --dump top
import { defineApp, event, topic, topK, unit, window } from 'slotmesh';

export const Line = event<{ text: string }>('line');
const Request = event<{ client: string; path: string; time: number }>('request', { key: 'client', time: 'time' });
const Hit = event<{ path: string }>('hit', { key: 'path' });
const Total = event<{ path: string; hits: number }>('total', { key: () => 'paths' });

export const Visits = topic<{ start: Date; seconds: number; requests: number; entry: string; exit: string }>('visits');

const gap = 30 * 60_000;

const parse = unit('parse').on(Line, ({ text }, ctx) => {
  if (text.trim() === '') return;
  const [, client, date, clock, request] = /^(\S+) \S+ \S+ \[([^:]+):([^\]]+)\] "((?:[^"\\]|\\.)*)"/.exec(text) ?? [];
  if (client === undefined || request === undefined) throw new Error('this is not a line of an access log');
  const path = request.split(' ')[1]?.split('?')[0] ?? '-';
  ctx.emit(Request, { client, path, time: Date.parse(`${date} ${clock}`) });
  ctx.emit(Hit, { path });
});

// The log is out of order, but a gap window sees its events once its span is known. Requests of the same second may come
// in any order, so their paths decide between them.
const visits = window('visits', { gap, state: () => ({ requests: 0, entry: '', exit: '' }) })
  .on(Request, ({ path }, { state, time, start, end }) => {
    if (state.requests++ === 0 || (time === start && path < state.entry)) state.entry = path;
    if (time === end - gap && path > state.exit) state.exit = path;
  })
  .close(({ start, end, state, publish }) => {
    publish(Visits, { start: new Date(start), seconds: (end - gap - start) / 1000, ...state });
  });

const paths = unit('paths', { state: () => ({ hits: 0 }) }).on(Hit, ({ path }, ctx) => {
  ctx.emit(Total, { path, hits: ++ctx.state.hits });
});

export const top = topK('top', Total, { k: 10, item: 'path', score: 'hits' });

export default defineApp({ units: [parse, visits, paths, top], topics: [Visits] });
