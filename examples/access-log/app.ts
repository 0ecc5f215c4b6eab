// Hits and bytes for each path of an Apache access log, in the common or the combined format.
//
//   slotmesh run examples/access-log/app.ts examples/access-log/sample.log --event line --dump paths
import { defineApp, event, unit } from 'slotmesh';

export const Line = event<{ text: string }>('line');
export const Hit = event<{ path: string; bytes: number }>('hit', { key: 'path' });

const quoted = String.raw`"((?:[^"\\]|\\.)*)"`;
const logLine = new RegExp(String.raw`^\S+ \S+ \S+ \[[^\]]+\] ${quoted} \d{3} (\d+|-)(?: ${quoted} ${quoted})?$`);

const parse = unit('parse').on(Line, ({ text }, ctx) => {
  if (text.trim() === '') return;
  const [, request, bytes] = logLine.exec(text.trim()) ?? [];
  // The command reports what a handler throws with the file and line, and goes on with the other lines.
  if (request === undefined) throw new Error('the line is cut short, or is not in the common or combined log format');
  // `GET /path?query HTTP/1.1`. A client that sent no request is logged as `-`.
  const path = request.split(' ')[1]?.split('?')[0] ?? '-';
  ctx.emit(Hit, { path, bytes: bytes === '-' ? 0 : Number(bytes) });
});

export const paths = unit('paths', { state: () => ({ hits: 0, bytes: 0 }) }).on(Hit, ({ bytes }, ctx) => {
  ctx.state.hits += 1;
  ctx.state.bytes += bytes;
});

export default defineApp({ units: [parse, paths] });
