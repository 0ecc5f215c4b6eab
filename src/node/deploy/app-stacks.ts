// Makes stack traces name an app's own files and lines. Node.js 20 ignores the source map of a `data:` module.
import { SourceMap, type SourceMapping } from 'node:module';
import { fileURLToPath } from 'node:url';

const mapComment = '//# sourceMappingURL=data:application/json;base64,';

/** `name` is what stack traces call the code, in letters, digits, `-` and `:`. */
export function mapStackTraces(name: string, code: string): void {
  const mapAt = code.lastIndexOf(mapComment);
  const format = Error.prepareStackTrace;
  if (mapAt < 0 || !format) return;
  const places = new RegExp(`${name}:(\\d+):(\\d+)`, 'g');
  let map: SourceMap | undefined;
  const original = (place: string, line: string, column: string): string => {
    map ??= new SourceMap(JSON.parse(Buffer.from(code.slice(mapAt + mapComment.length), 'base64').toString()));
    const found = map.findEntry(Number(line) - 1, Number(column) - 1) as Partial<SourceMapping>;
    if (!found.originalSource) return place;
    const url = new URL(found.originalSource, map.payload.sourceRoot || 'file:///');
    if (url.protocol !== 'file:') return place;
    return `${fileURLToPath(url)}:${found.originalLine! + 1}:${found.originalColumn! + 1}`;
  };
  Error.prepareStackTrace = (error, sites) => {
    const stack: unknown = format(error, sites);
    return typeof stack === 'string' ? stack.replace(places, original) : stack;
  };
}
