import { execFileSync } from 'node:child_process';
import { mkdtempSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { PassThrough, Readable } from 'node:stream';
import { gzipSync } from 'node:zlib';
import fc from 'fast-check';
import * as v from 'valibot';
import { afterAll, afterEach, describe, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { jsonSchemaOf } from '../../src/app/json-schema.ts';
import { limits } from '../../src/base/limits.ts';
import { checkSources, readRecords } from '../../src/connectors/files/index.ts';

const folder = mkdtempSync(join(tmpdir(), 'slotmesh-input-'));
afterAll(() => rmSync(folder, { recursive: true }));
afterEach(() => vi.restoreAllMocks());

const plain = { event: 'order', hasSchema: false };
const typed = (schema) => ({ event: 'order', hasSchema: true, jsonSchema: jsonSchemaOf({ schema }) });
const order = typed(z.object({ item: z.string(), qty: z.number() }));
const problem = (line, pattern) => ({ line, problem: expect.stringMatching(pattern) });
const setStdin = (stream) => vi.spyOn(process, 'stdin', 'get').mockReturnValue(stream);

async function collect(source, options, listener) {
  const all = [];
  for await (const records of readRecords(source, options, listener)) all.push(...records);
  return all;
}

function read(name, content, options = plain, listener = {}) {
  writeFileSync(join(folder, name), content);
  return collect(join(folder, name), options, listener);
}

/** Reads stdin, which comes in chunks of `size` bytes. */
function readCut(content, size, options) {
  const bytes = Buffer.from(content);
  setStdin(Readable.from(Array.from(bytes, (_, at) => bytes.subarray(at * size, (at + 1) * size))));
  return collect('-', options);
}

const utf16le = (text) => Buffer.from(text, 'utf16le');
const utf16be = (text) => utf16le(text).swap16();

const csv = (content, options = order) => read('orders.csv', content, options);
const results = (records) => records.map((record) => record.problem ?? record.payload);

describe('any file', () => {
  test.each([
    ['UTF-8', Buffer.from],
    ['UTF-16LE', utf16le],
    ['UTF-16BE', utf16be],
  ])('lines of %s end at LF, CRLF or CR wherever the chunks are cut, and blank ones count', async (_, encode) => {
    // In UTF-16, the bytes of the fourth line include those of LF and CR.
    const wanted = ['é', '', '😀', 'ਊĀഅ', '', 'last'].map((text, at) => ({ line: at + 1, payload: { text } }));
    for (const size of [1, 2, 3, 100]) {
      expect(await readCut(encode('\ufeffé\r\n\n😀\rਊĀഅ\r\rlast'), size, plain)).toEqual(wanted);
    }
  });

  test('a stated encoding is used unless the file has a byte order mark', async () => {
    const texts = async (content, encoding) =>
      (await read('a.log', content, { ...plain, encoding })).map((record) => record.problem ?? record.payload.text);
    const western = Buffer.from('caf\xe9 \x80\n', 'latin1');
    expect(await texts(western)).toEqual([expect.stringContaining('--encoding windows-1252')]);
    expect(await texts(western, 'windows-1252')).toEqual(['café €']);
    expect(await texts('\ufeffcafé', 'windows-1252')).toEqual(['café']);
    expect(await texts(utf16be('a\nb'), 'utf-16be')).toEqual(['a', 'b']);
    expect(await texts(utf16le('\ufeffa\n\ud800\nb'))).toEqual(['a', expect.stringContaining('UTF-16LE'), 'b']);
    expect(await texts(Buffer.of(0x95, 0x5c, 10, 0x95, 10), 'shift_jis')).toEqual([
      '表',
      expect.stringContaining('SHIFT_JIS'),
    ]);
    await expect(texts('a', 'ansi')).rejects.toThrow(/--encoding must be/);
  });

  test('the hole that truncation left before a log is skipped', async () => {
    expect(await read('a.log.1', `${'\0'.repeat(70_000)}one\n`)).toEqual([{ line: 1, payload: { text: 'one' } }]);
  });

  test('a tar archive is refused by its name, or else by its content', async () => {
    writeFileSync(join(folder, 'a-long-name.log'), 'one\n');
    const archive = execFileSync('tar', ['-czf', '-', '-C', folder, 'a-long-name.log']);
    for (const name of ['logs.tar.gz', 'logs.tgz', 'logs.gz']) {
      await expect(read(name, archive)).rejects.toThrow(/is a tar archive; .*tar -xOf/);
    }
  });

  test('a line past the limit, or not in UTF-8, is refused and reading goes on', async () => {
    const most = 'x'.repeat(limits.eventBytes);
    const content = Buffer.concat([Buffer.from(`${most}x\n${most}\ncaf`), Buffer.of(0xe9), Buffer.from('\né\ufffd')]);
    expect(await read('a.log', content)).toEqual([
      problem(1, /longer than the 1048576 bytes/),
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
    ['wide.txt', Buffer.of(0xff, 0xfe, 0, 0, 97, 0, 0, 0), /UTF-32/],
    ['unmarked.txt', utf16le('ab'), /--encoding utf-16le/],
    ['book.xlsx', '', /spreadsheet/],
    ['book.txt', 'PK\x03\x04', /spreadsheet/],
    ['commented.json', '// exported\n[]', /starts with a comment/],
    ['array.jsonl', '[{"a":1}]', /one JSON array.*--format json/],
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

describe('JSON', () => {
  const nanoseconds = '1709510400123456789';
  const json = async (schema, text, options) =>
    results(await read('a.ndjson', text, { ...typed(schema), ...options }))[0];

  test.each([
    ['a BigInt', z.bigint(), BigInt(nanoseconds)],
    ["Valibot's BigInt", v.optional(v.bigint()), BigInt(nanoseconds)],
    ['a string', z.string().nullable(), nanoseconds],
    ['anything', z.unknown(), BigInt(nanoseconds)],
    ['a number', z.number(), undefined],
  ])('a 64-bit number in a field that takes %s is exact, or refused', async (_, field, value) => {
    const { object, array } = field['~standard'].vendor === 'zod' ? z : v;
    const payload = await json(object({ spans: array(object({ at: field })) }), `{"spans":[{"at":${nanoseconds}}]}`);
    expect(payload).toEqual(value ? { spans: [{ at: value }] } : expect.stringMatching(/^"at" holds the number/));
  });

  test('a 64-bit number that the schema does not use costs nothing, and text is left alone', async () => {
    const text = `{"item":"\\" ${nanoseconds}","qty":0.12345678901234567890,"extra":{"at":[-${nanoseconds}]}}`;
    expect(await json(z.object({ item: z.string(), qty: z.number() }), text)).toEqual({
      item: `" ${nanoseconds}`,
      qty: 0.12345678901234568,
      extra: { at: [-BigInt(nanoseconds)] },
    });
  });

  test('small numbers and text reach BigInt and date fields as their types', async () => {
    const schema = z.object({ ids: z.array(z.bigint()), at: z.date(), day: z.coerce.date() });
    const text = '{"ids":[1,"2"],"at":"2024-03-04T10:00:00Z","day":"04.03.2024"}';
    expect(await json(schema, text)).toMatch(/^"day" is "04.03.2024".*--date-order/);
    expect(await json(schema, text, { dateOrder: 'dmy' })).toEqual({
      ids: [1n, 2n],
      at: new Date('2024-03-04T10:00:00Z'),
      day: '2024-03-04',
    });
  });

  test('dates are found in records and in a schema that refers to itself', async () => {
    const tree = z.object({ times: z.record(z.string(), z.iso.datetime()), next: z.lazy(() => tree).optional() });
    expect(await json(tree, '{"times":{},"next":{"times":{"a":"2024-03-04 10:00:00Z"}}}')).toEqual({
      times: {},
      next: { times: { a: '2024-03-04T10:00:00Z' } },
    });
  });

  const items = [
    { item: 'a "],}\\', qty: 1 },
    { item: 'é', qty: 2, tags: [[], {}] },
  ];
  const indented = (value) => JSON.stringify(value, null, 2);
  test.each([
    ['an array on one line', JSON.stringify(items)],
    ['an indented array', `\ufeff${indented(items).replaceAll('\n', '\r\n')}\r\n`],
    ['an array in UTF-16', utf16le(`\ufeff${indented(items)}`)],
    ['arrays one after another', items.map((item) => JSON.stringify([item])).join('\n')],
    ['indented values', items.map(indented).join('\n')],
    ['NDJSON', items.map((item) => JSON.stringify(item)).join('\n')],
  ])('a .json file may be %s, wherever its chunks are cut', async (_, content) => {
    const wanted = items.map((payload, at) => ({ line: at + 1, payload }));
    expect(await read('a.json', content, order)).toEqual(wanted);
    for (const size of [1, 7]) expect(await readCut(content, size, { ...order, format: 'json' })).toEqual(wanted);
  });

  test('lines that are arrays are records where the event takes them', async () => {
    expect(results(await read('a.json', '[1,2]\n[3]'))).toEqual([[1, 2], [3]]);
    expect(results(await read('a.json', '[1,2]', typed(z.array(z.number()))))).toEqual([[1, 2]]);
    expect(results(await read('a.json', '[[1,2],[3]]', typed(z.array(z.number()))))).toEqual([[1, 2], [3]]);
  });

  test('an item comes before the array has ended', async () => {
    const stdin = new PassThrough();
    setStdin(stdin);
    stdin.write('[{"a":1}');
    const chunks = readRecords('-', { ...plain, format: 'json' })[Symbol.asyncIterator]();
    expect((await chunks.next()).value).toEqual([{ line: 1, payload: { a: 1 } }]);
    await chunks.return();
  });

  test('a bad item is refused alone, and a broken array by its line', async () => {
    expect(await read('a.json', `[{"a":},"${'x'.repeat(limits.eventBytes)}",3]`)).toEqual([
      problem(1, /item is not valid JSON/),
      problem(2, /longer than/),
      { line: 3, payload: 3 },
    ]);
    await expect(read('a.json', '[\n{"a":1},\n{"a":')).rejects.toThrow(/line 3: the JSON is cut short/);
    await expect(read('a.json', '[\n{"a":"b},\n{"a":1}]')).rejects.toThrow(/line 2: a string is not closed/);
    await expect(read('a.json', '[\n1]\nx')).rejects.toThrow(/line 3: "x" follows the end/);
  });
});

describe('TSV', () => {
  const notes = typed(z.object({ id: z.string(), note: z.string() }));
  const tsv = async (rows) => results(await read('a.tsv', `id\tnote\n${rows}`, notes)).map(Object.values);

  test.each([
    ['1\t"so he said\n2\tplain\n3\t5 inches"'],
    ['1\t"open\n2\tclosed"'],
    ['"1\ta\n2\tb\n3"\tc'],
    ['1\t"Weird Al" Yankovic\n2\t"'],
    ['"1\t2"'],
  ])('quotes are text where each line is a whole row (%#)', async (rows) => {
    expect(await tsv(rows)).toEqual(rows.split('\n').map((row) => row.split('\t')));
  });

  test("a spreadsheet's quoted cells are still read", async () => {
    expect(await tsv('1\t"two\nlines"\n"a\nb"\t"5"" pipe"\n3\t"a\tb"')).toEqual([
      ['1', 'two\nlines'],
      ['a\nb', '5" pipe'],
      ['3', 'a\tb'],
    ]);
  });
});

describe('CSV as people save it', () => {
  test.each([
    ['a BOM and CRLF', '\ufeffitem,qty\r\nnut,1.5\r\nbolt,2\r\n'],
    ["Excel's UTF-16", utf16le('\ufeffitem\tqty\r\nnut\t1.5\r\nbolt\t2\r\n')],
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
    ['nut,1\n'.repeat(100), /no header names "item", "qty".*--columns/],
    ['item,qty,QTY\nnut,1,2', /columns 2 and 3 are both "qty"/],
    ['item,qty,__proto__\nnut,1,2', /__proto__/],
    ['"item,qty\nnut,1', /stray quote/],
  ])('a bad header is refused with its cause (%#)', async (content, cause) => {
    await expect(csv(content)).rejects.toThrow(cause);
  });

  test('columns may share a name only if the event has no use for them', async () => {
    const content = 'note,item,note,qty\na,nut,b,1';
    expect(results(await csv(content))).toMatchObject([{ item: 'nut', qty: 1 }]);
    for (const loose of [z.looseObject({ item: z.string() }), v.looseObject({ item: v.string() })]) {
      await expect(csv(content, typed(loose))).rejects.toThrow(/columns 1 and 3 are both "note"/);
    }
  });

  test('stated columns read a file that has no header', async () => {
    const options = { ...order, columns: ['Item', '', 'qty', ''] };
    expect(await read('orders.dat', '\n"a,b,c,d";x;1,5;y\nbolt;x;2;y\nnut;x;3', options)).toEqual([
      { line: 2, payload: { item: 'a,b,c,d', qty: 1.5 } },
      { line: 3, payload: { item: 'bolt', qty: 2 } },
      problem(4, /3 cells, but --columns has 4/),
    ]);
    await expect(checkSources(['-'], { ...order, columns: ['item'] })).rejects.toThrow(/--columns: it lacks "qty"/);
  });

  test('an optional field that no column fills is warned of', async () => {
    const options = typed(z.object({ item: z.string(), price: z.number().optional() }));
    const onWarning = vi.fn();
    await read('a.csv', 'item,Price\nnut,1', options, { onWarning });
    await read('b.csv', 'item,Price ($)\nnut,1', options, { onWarning });
    expect(onWarning.mock.calls).toEqual([[expect.stringMatching(/b\.csv: .*optional "price".*"Price \(\$\)"/)]]);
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
    ['\u22123', -3, z.int()],
    ['2024-03-04T10:00:00+0100', '2024-03-04T10:00:00+01:00', z.iso.datetime({ offset: true })],
    ['2024-03-04 10:00:00+00', '2024-03-04T10:00:00Z', z.iso.datetime()],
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
    ['N/A', undefined, z.number().optional()],
    ['#N/A', undefined, z.boolean().optional()],
    ['NULL', undefined, z.number().optional()],
    ['NULL', null, z.number().nullish()],
    ['\\N', null, z.int().nullable()],
    ['NULL', 'NULL', z.string().optional()],
    ['', undefined, z.coerce.date().optional()],
    ['2024-03-31', new Date('2024-03-31'), z.date()],
    ['2024/3/4 9:05', '2024-03-04T09:05:00', z.coerce.date()],
    ['Mon, 04 Mar 2024 10:00:00 GMT', '2024-03-04T10:00:00Z', z.coerce.date()],
    ['March 4, 2024 12:30 AM', '2024-03-04T00:30:00', z.coerce.date()],
    ['2024-03-04 10:00:00.5+01', '2024-03-04T10:00:00.5+01:00', z.iso.datetime({ offset: true })],
    ['04.03.2024', '04.03.2024', z.string()],
    ['04.03.2024', '04.03.2024', z.preprocess((text) => text, z.date().nullable())],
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
    ['04.03.2024', /--date-order/, z.coerce.date()],
    ['03/25/2024', /--date-order/, z.string().pipe(z.coerce.date())],
    ['04-Mar-24', /--date-order/, z.iso.date()],
    ['2024-02-30', /no real date/, z.coerce.date()],
    ['45355', /must be a date/, z.coerce.date()],
    ['week 1', /must be a date/, z.date()],
    ['[1,', /not valid JSON/, z.array(z.number())],
  ])('%j is refused', async (text, cause, field) => {
    expect(await cell(field, text)).toMatch(cause);
  });

  test('a BigInt keeps every digit', async () => {
    expect(await cell(z.bigint(), '9007199254740993')).toBe(9007199254740993n);
  });

  test('a stated order settles dates', async () => {
    expect(await cell(z.date(), '04.03.2024', { dateOrder: 'dmy' })).toEqual(new Date('2024-03-04'));
    expect(await cell(z.iso.date(), '4/3/99', { dateOrder: 'mdy' })).toBe('1999-04-03');
    expect(await cell(z.iso.date(), '2024-03-04', { dateOrder: 'dmy' })).toBe('2024-03-04');
    expect(await cell(z.date(), '25.03.2024', { dateOrder: 'mdy' })).toMatch(/no real date .* mdy/);
  });

  test('a Valibot schema gives its types, and takes what is read', async () => {
    const schema = v.object({
      qty: v.pipe(v.number(), v.check(Number.isInteger)),
      paid: v.optional(v.boolean()),
      code: v.pipe(v.string(), v.transform(Number), v.integer()),
      at: v.date(),
      due: v.nullable(v.pipe(v.string(), v.toDate())),
    });
    const content = 'Orders\nQty,paid,code,at,due\n2,yes,007,04.03.2024,05.03.2024\n3,,1,2024-03-04,';
    const payloads = results(await csv(content, { ...typed(schema), dateOrder: 'dmy' }));
    const at = new Date('2024-03-04');
    expect(payloads.map((payload) => v.parse(schema, payload))).toEqual([
      { qty: 2, paid: true, code: 7, at, due: new Date('2024-03-05') },
      { qty: 3, code: 1, at, due: null },
    ]);
  });

  test('a stated decimal mark settles grouped numbers', async () => {
    expect(await cell(z.number(), '1,234', { decimal: '.' })).toBe(1234);
    expect(await cell(z.number(), '1,234', { decimal: ',' })).toBe(1.234);
    expect(await cell(z.number(), '1.234,5', { decimal: ',' })).toBe(1234.5);
    expect(await cell(z.number(), '1,234.5')).toBe(1234.5);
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
