import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import { afterAll, afterEach, describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { limits } from '../../src/base/limits.ts';
import { checkSources, readRecords } from '../../src/connectors/files/index.ts';

const folder = mkdtempSync(join(tmpdir(), 'slotmesh-input-'));
afterAll(() => rmSync(folder, { recursive: true }));
afterEach(() => vi.restoreAllMocks());

const plain = { event: 'order', hasSchema: false };
const typed = (schema) => ({ event: 'order', hasSchema: true, jsonSchema: z.toJSONSchema(schema, { io: 'input' }) });
const order = typed(z.object({ item: z.string(), qty: z.number() }));
const problem = (line, pattern) => ({ line, problem: expect.stringMatching(pattern) });
const setStdin = (stream) => vi.spyOn(process, 'stdin', 'get').mockReturnValue(stream);

async function collect(source, options) {
  const all = [];
  for await (const records of readRecords(source, options)) all.push(...records);
  return all;
}

function read(name, content, options = plain) {
  writeFileSync(join(folder, name), content);
  return collect(join(folder, name), options);
}

const csv = (content, options = order) => read('orders.csv', content, options);
const results = (records) => records.map((record) => record.problem ?? record.payload);

describe('any file', () => {
  test('lines end at LF, CRLF or CR wherever the chunks are cut, and blank ones count', async () => {
    const bytes = Buffer.from('\ufeffé\r\n\n😀\rc\r\rlast');
    for (const size of [1, 2, 3, 100]) {
      setStdin(Readable.from(Array.from(bytes, (_, at) => bytes.subarray(at * size, (at + 1) * size))));
      const wanted = ['é', '', '😀', 'c', '', 'last'].map((text, at) => ({ line: at + 1, payload: { text } }));
      expect(await collect('-', plain)).toEqual(wanted);
    }
  });

  test('a line past the limit, or not in UTF-8, is refused and reading goes on', async () => {
    const most = 'x'.repeat(limits.eventBytes);
    const content = Buffer.concat([Buffer.from(`${most}x\n${most}\ncaf`), Buffer.of(0xe9), Buffer.from('\né\ufffd')]);
    expect(await read('a.log', content)).toEqual([
      problem(1, /1048577 bytes/),
      { line: 2, payload: { text: most } },
      problem(3, /UTF-8/),
      { line: 4, payload: { text: 'é\ufffd' } },
    ]);
  });

  test.each([
    ['lines', 'a\n', plain],
    ['ndjson', '{"a":1}\n', plain],
    ['csv', 'item,qty\n"a",1\n', order],
  ])('a %s record on a slow stdin comes before the next is written', async (format, content, options) => {
    const stdin = new PassThrough();
    setStdin(stdin);
    stdin.write(content);
    const chunks = readRecords('-', { ...options, format })[Symbol.asyncIterator]();
    expect((await chunks.next()).value).toEqual([{ line: expect.any(Number), payload: expect.any(Object) }]);
    await chunks.return();
  });

  const packed = gzipSync('item,qty\nnut,1\n');
  test('a .gz file is read by the extension before it', async () => {
    expect(results(await read('A.CSV.GZ', packed, order))).toEqual([{ item: 'nut', qty: 1 }]);
  });

  test.each([
    ['cut.gz', packed.subarray(0, -6), /cut short/],
    ['damaged.gz', Buffer.from(packed).fill(7, packed.length - 8), /damaged/],
    ['text.gz', 'plain text', /not gzip/],
    ['packed.txt', packed, /compressed/],
    ['marked.txt', Buffer.from('\ufeffab', 'utf16le'), /UTF-16/],
    ['unmarked.txt', Buffer.from('ab', 'utf16le'), /UTF-16/],
    ['book.xlsx', '', /spreadsheet/],
    ['book.txt', 'PK\x03\x04', /spreadsheet/],
    ['all.json', '[]', /jq -c/],
    ['array.jsonl', '[{"a":1}]', /one JSON array/],
    ['indented.jsonl', '{\n "a": 1\n}', /indented/],
    ['untyped.csv', 'a\n1', /give event "order" a schema/],
  ])('%s is refused whole, by name and cause', async (name, content, cause) => {
    const error = await read(name, content).catch((thrown) => thrown);
    expect(error).toMatchObject({ code: 'BAD_INPUT', message: expect.stringMatching(cause) });
    expect(error.message).toContain(name);
  });

  test('mistakes are found before anything is read', async () => {
    await expect(checkSources(['-', join(folder, 'absent')], plain)).rejects.toThrow(/absent: no such file/);
    await expect(checkSources([folder], plain)).rejects.toThrow(/is a folder/);
    await expect(checkSources(['-', '-'], plain)).rejects.toThrow(/only once/);
    await expect(checkSources(['-'], order)).rejects.toThrow(/needs "item"; pass --format/);
    await expect(checkSources(['-'], { ...plain, delimiter: '::' })).rejects.toThrow(/--delimiter/);
  });
});

test('NDJSON skips blank lines, and refuses bad ones and numbers that would be rounded', async () => {
  const lines = ['{"a":1}', ' ', '{"a":', '{"a":9007199254740993}', '{"a":1e999}', '["9007199254740993",1e300]'];
  expect(await read('a.ndjson', lines.join('\r\n'))).toEqual([
    { line: 1, payload: { a: 1 } },
    problem(3, /not valid JSON/),
    problem(4, /9007199254740993.*as a string/),
    problem(5, /1e999/),
    { line: 6, payload: ['9007199254740993', 1e300] },
  ]);
});

describe('CSV as people save it', () => {
  test.each([
    ['a BOM and CRLF', '\ufeffitem,qty\r\nnut,1.5\r\nbolt,2\r\n'],
    ['CR', 'item,qty\rnut,1.5\rbolt,2'],
    ['semicolons and decimal commas', 'item;qty\nnut;1,5\nbolt;2'],
    ['tabs', 'item\tqty\nnut\t1.5\nbolt\t2'],
    ['sep=', 'sep=:\nitem:qty\nnut:1.5\nbolt:2'],
    ['a title', 'Orders of May\n"All, by item",\n\nitem,qty\nnut,1.5\nbolt,2'],
    ['another case and order', ' QTY ,Item\n1.5,nut\n2,bolt'],
    ['a line break in a name', '"item\n",qty\nnut,1.5\nbolt,2'],
    ['spaces after commas', 'qty, item\n1.5, nut\n2, "bolt" '],
    ['blank rows', '\nitem,qty\n\nnut,1.5\n,\n  \nbolt,2\n\n'],
    ['a repeated header', 'item,qty\nnut,1.5\n\ufeffItem,Qty\nbolt,2'],
    ['empty columns', 'item,qty,,\nnut,1.5,,\nbolt,2'],
    ['a delimiter after each row', 'item,qty\nnut,1.5,\nbolt,2,'],
    ['an index column', ',item,qty\n0,nut,1.5\n1,bolt,2'],
  ])("%s gives the clean file's result", async (_, content) => {
    expect(results(await csv(content))).toEqual([
      { item: 'nut', qty: 1.5 },
      { item: 'bolt', qty: 2 },
    ]);
  });

  test.each([
    ['item,count\nnut,1', /no header names "qty".*line 1 has "item", "count"/],
    ['nut,1\n'.repeat(100), /no header names "item", "qty"/],
    ['item,qty,QTY\nnut,1,2', /columns 2 and 3 are both "qty"/],
    ['item,qty,__proto__\nnut,1,2', /__proto__/],
    ['"item,qty\nnut,1', /stray quote/],
  ])('a bad header is refused with its cause (%#)', async (content, cause) => {
    await expect(csv(content)).rejects.toThrow(cause);
  });

  test('ragged rows and data above the header are reported on their true lines', async () => {
    expect(await csv('early,1\nitem,qty\n"a\r\nb",1\nnut\nnut,1,5\nnut,1,\n12" pipe,2')).toEqual([
      problem(1, /above the header/),
      { line: 3, payload: { item: 'a\r\nb', qty: 1 } },
      problem(5, /1 cell,/),
      problem(6, /3 cells/),
      problem(7, /3 cells/),
      { line: 8, payload: { item: '12" pipe', qty: 2 } },
    ]);
  });

  test('a sum line is reported only when it is the last row', async () => {
    const records = await csv('item,qty,note\nTotal,1,\nnut,2,\nTotal,3,\n\n');
    expect(records.map((record) => record.problem ?? record.line)).toEqual([2, 3, expect.stringMatching(/a total/)]);
  });

  test('a stray quote costs its own line only', async () => {
    expect(await csv('item,qty\n"a,1\nb,2\n"c\nd",3\n"e"f,4\n"g,5\nh,6')).toEqual([
      problem(2, /quote/),
      { line: 3, payload: { item: 'b', qty: 2 } },
      { line: 4, payload: { item: 'c\nd', qty: 3 } },
      problem(6, /quote/),
      problem(7, /quote/),
      { line: 8, payload: { item: 'h', qty: 6 } },
    ]);
  });

  test('past the size limit, rows after a stray quote are kept and the inside of a huge cell is not', async () => {
    const long = 'x'.repeat(1000);
    const strayed = await csv(`item,qty\n"a,1\n${`${long},2\n`.repeat(1100)}`);
    expect(strayed.filter((record) => record.payload)).toHaveLength(1100);
    expect(await csv(`item,qty\n"${`${long}\n`.repeat(1100)}",1\nb,2`)).toEqual([
      problem(2, /lines 2 to 1102/),
      { line: 1103, payload: { item: 'b', qty: 2 } },
    ]);
  });

  const texts = { ...typed(z.object({ a: z.string(), b: z.string() })), format: 'csv' };
  const messy = fc.string({ unit: fc.constantFrom('x', '"', ',', '\n', '\r', ' ', '\t', 'é'), maxLength: 30 });
  const piped = (content) => {
    setStdin(Readable.from([Buffer.from(content)]));
    return collect('-', texts);
  };

  test('any text comes back from quoted cells unchanged', async () => {
    const quote = (cell) => `"${cell.replaceAll('"', '""')}"`;
    const rows = fc.array(fc.record({ a: messy.map((text) => `${text}x`), b: messy }));
    const holds = fc.asyncProperty(rows, fc.constantFrom(',', ', '), async (wanted, between) => {
      const lines = wanted.map(({ a, b }) => quote(a) + between + quote(b));
      expect(results(await piped([`a${between}b`, ...lines].join('\n')))).toEqual(wanted);
    });
    await fc.assert(holds, { seed: 1, numRuns: 200 });
  });

  test('no mess of quotes stops the reader or takes the last row with it', async () => {
    const holds = fc.asyncProperty(messy, fc.constantFrom('a,b', 'a, b'), async (mess, header) => {
      expect((await piped(`${header}\n${mess}\nlast,row`)).at(-1).payload).toEqual({ a: 'last', b: 'row' });
    });
    await fc.assert(holds, { seed: 1, numRuns: 1000 });
  });
});

describe('CSV cells', () => {
  async function cell(field, text, options = {}) {
    const content = `id,v\n1,"${text.replaceAll('"', '""')}"`;
    const [record] = await csv(content, { ...typed(z.object({ id: z.int(), v: field })), ...options });
    return record.problem ?? record.payload.v;
  }

  test.each([
    [' -1.5e3 ', -1500, z.number()],
    ['3.0', 3, z.int()],
    ['TRUE', true, z.boolean()],
    ['NA', undefined, z.number().optional()],
    ['', undefined, z.boolean().nullish()],
    ['', null, z.number().nullable()],
    ['NA', 'NA', z.string().optional()],
    ['', '', z.string().optional()],
    [' 007', ' 007', z.string()],
    ['', undefined, z.email().optional()],
    ['NA', undefined, z.iso.date().optional()],
    ['NA', 'NA', z.enum(['EU', 'NA'])],
    ['NA', undefined, z.enum(['EU']).optional()],
    ['2', 2, z.literal([1, 2, 'many'])],
    ['42', 42, z.union([z.string(), z.number()])],
    ['007', '007', z.union([z.string(), z.number()])],
    ['[1,2]', [1, 2], z.array(z.number())],
    ['{"a":1}', { a: 1 }, z.object({ a: z.number() })],
    ['5', 5, z.number().meta({ id: 'referenced' })],
    ['5', '5', z.unknown()],
  ])('%j is read as %j (%#)', async (text, value, field) => {
    expect(await cell(field, text)).toEqual(value);
  });

  test.each([
    ['12 pcs', /^"v" must be a number, found "12 pcs"$/, z.number()],
    ['0x10', /must be a number/, z.number()],
    ['Infinity', /must be a number/, z.number()],
    ['1,234', /--decimal/, z.number()],
    ['9007199254740993', /too large/, z.number()],
    ['1.5', /whole number/, z.int()],
    ['maybe', /true or false/, z.boolean()],
    ['US', /must be "EU" or "NA"/, z.enum(['EU', 'NA'])],
    ['[1,', /not valid JSON/, z.array(z.number())],
  ])('%j is refused', async (text, cause, field) => {
    expect(await cell(field, text)).toMatch(cause);
  });

  test('a stated decimal mark settles grouped numbers', async () => {
    expect(await cell(z.number(), '1,234', { decimal: '.' })).toBe(1234);
    expect(await cell(z.number(), '1,234', { decimal: ',' })).toBe(1.234);
    expect(await cell(z.number(), '1.234,5', { decimal: ',' })).toBe(1234.5);
  });

  test('with semicolons, 1.234 is refused until the file has shown its decimal mark', async () => {
    const records = await csv('item;qty\na;1.234\nb;0,5\nc;1,234\nd;1.234');
    const unclear = expect.stringMatching(/--decimal/);
    expect(records.map((record) => record.problem ?? record.payload.qty)).toEqual([unclear, 0.5, 1.234, unclear]);
  });

  test('a schema that gives no JSON Schema is handed text', async () => {
    expect(results(await csv('a;b\n1;NA', { event: 'order', hasSchema: true }))).toEqual([{ a: '1', b: 'NA' }]);
  });
});
