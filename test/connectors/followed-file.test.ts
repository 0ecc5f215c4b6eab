import { execFile } from 'node:child_process';
import * as fs from 'node:fs';
import { promisify } from 'node:util';
import { describe } from 'vitest';
import { z } from 'zod';
import { jsonSchemaOf } from '../../src/app/json-schema.ts';
import { hashBytes } from '../../src/base/hash.ts';
import { test } from './followed-log.ts';
import { range } from './rig.ts';
import { lacks } from './servers.ts';

test('a partial last line waits for its end', async ({ log, expect }) => {
  log.write('\ufeffone\r\ntw');
  log.follow();
  await log.reaches('one');
  log.write('o\n');
  await log.reaches('two');
  expect(log.seen).toEqual(['one', 'two']);
});

test('a run to the end takes a last line with no break, and says so if it then grows', async ({ log, expect }) => {
  log.write('one\ntwo');
  expect(await log.read()).toEqual(['one', 'two']);
  expect(await log.read()).toEqual([]);
  log.write('\r\nthr');
  expect(await log.read()).toEqual(['thr']);
  log.write('ee\nfour\n');
  expect(await log.read()).toEqual([expect.stringMatching(/line 3: .*has grown/), 'three', 'four']);
});

test('a lone CR ends a line, and the LF that follows it later ends none', async ({ log, expect }) => {
  log.write('one\rtwo\r');
  log.follow();
  await log.reaches('two');
  log.write('\nthree\r');
  await log.reaches('three');
  log.write('\rfive\n');
  await log.reaches('five');
  expect(log.seen).toEqual(['one', 'two', 'three', '', 'five']);
});

test.for([
  ['UTF-8', undefined, (text) => Buffer.from(text)],
  ['UTF-16LE', undefined, (text) => Buffer.from(text, 'utf16le')],
  ['UTF-16BE', undefined, (text) => Buffer.from(text, 'utf16le').swap16()],
  ['UTF-16BE with no mark', 'utf-16be', (text) => Buffer.from(text.replace('\ufeff', ''), 'utf16le').swap16()],
])('%s is read on from where a run ended', async ([, encoding, encode], { log, expect }) => {
  log.write(encode('\ufeffa€\r\nਊ😀\r'));
  expect(await log.read({ encoding })).toEqual(['a€', 'ਊ😀']);
  log.write(encode('\nlast'));
  expect(await log.read({ encoding })).toEqual(['last']);
});

test('other encodings are read when stated, and name the flag when not', async ({ log, expect }) => {
  log.write(Buffer.from('ab\n', 'utf16le'));
  await expect(log.read()).rejects.toThrow(/--encoding utf-16le/);
  fs.writeFileSync(log.path, Buffer.of(0x80, 10));
  expect(await log.read({ encoding: 'windows-1252' })).toEqual(['€']);
});

test("JSON is read by the event's schema, and what cannot fit it is refused unread", async ({ log, expect }) => {
  const jsonSchema = jsonSchemaOf({ schema: z.object({ at: z.bigint() }) });
  log.write('[\n{"at":1}\n]');
  await expect(log.read({ jsonSchema })).rejects.toThrow(/needs "at"; pass --format json/);
  await expect(log.read({ format: 'json', jsonSchema })).rejects.toThrow(/one JSON array/);
  fs.writeFileSync(log.path, '{"at":1709510400123456789}\n');
  expect(await log.read({ format: 'json', jsonSchema })).toEqual([{ at: 1709510400123456789n }]);
});

test('a renamed file is read until its writer has moved on, partial last line included', async ({ log, expect }) => {
  log.write('one\n');
  log.follow();
  await log.reaches('one');
  log.rename('', '.1');
  log.write('');
  log.write('late\n', '.1');
  await log.reaches('late');
  log.write('cut', '.1');
  log.write('two\n');
  await log.reaches('two');
  expect(log.seen).toEqual(['one', 'late', 'cut', 'two']);
});

test('a file that is copied, truncated and grows past the position loses nothing', async ({ log, expect }) => {
  log.write('one\n');
  log.follow();
  await log.reaches('one');
  log.write('two\n');
  log.copyAndTruncate('.1');
  log.write('three is longer\n');
  await log.reaches('three is longer');
  expect(log.seen).toEqual(['one', 'two', 'three is longer']);
});

test('rotations while the source was down are read in order, compressed ones too', async ({ log, expect }) => {
  log.write('before the source\n', '.9');
  log.write('one\n');
  expect(await log.read()).toEqual(['one']);
  log.write('two\n');
  log.rename('', '.3');
  log.compress('.3');
  log.write('three\n');
  log.copyAndTruncate('.2');
  log.compress('.2');
  log.write('four\n');
  log.rename('', '.1');
  log.write('not of this log\n', '.lock');
  log.write('five\n');
  expect(await log.read()).toEqual(['two', 'three', 'four', 'five']);
  expect(await log.read()).toEqual([]);
});

test('a file that was empty when the source went down is found after its rotation', async ({ log, expect }) => {
  log.write('');
  await log.read();
  log.write('one\n');
  log.copyAndTruncate('-20270101');
  log.write('two\n');
  expect(await log.read()).toEqual(['one', 'two']);
});

test('lines that were read after the copy was made are not read again', async ({ log, expect }) => {
  log.write('one\n');
  log.write('two\n');
  await log.read();
  log.write('one\n', '.1');
  fs.truncateSync(log.path);
  log.write('three\n');
  expect(await log.read()).toEqual(['GAP', 'three']);
});

test('truncation without a copy is told of once', async ({ log, expect }) => {
  log.write('one\n');
  await log.read();
  fs.truncateSync(log.path);
  expect(await log.read()).toEqual(['GAP']);
  log.write('two\n');
  expect(await log.read()).toEqual(['two']);
});

test('bad lines are named, and the others are read', async ({ log, expect }) => {
  log.write(
    Buffer.concat([Buffer.from(`1\n\n{\n${'9'.repeat(2_500_000)}\n`), Buffer.of(0xff, 10), Buffer.from('2\n')]),
  );
  expect(await log.read({ format: 'json' })).toEqual([
    1,
    expect.stringContaining('app.log line 3: the line is not valid JSON'),
    expect.stringContaining('app.log line 4: the line is longer than'),
    expect.stringContaining('app.log line 5: the line is not valid UTF-8'),
    2,
  ]);
});

/** The kubelet compresses the rotated files, which gives them a new time, and then renames the live one. */
function rotateAsKubelet(log, round) {
  if (round > 0) log.compress(`.20270101-12000${round - 1}`, { keepsTime: false });
  log.rename('', `.20270101-12000${round}`);
  log.write('');
}

test.for([1, 2, 6])(
  "the kubelet's rotations repeat nothing when read after every %i",
  async (every, { log, expect }) => {
    log.write('');
    await log.read();
    for (const round of range(0, 6)) {
      log.write(`${round}a\n`);
      if (round % every === 0) await log.read();
      log.write(`${round}b\n`);
      rotateAsKubelet(log, round);
    }
    await log.read();
    expect(log.seen).toEqual(range(0, 6).flatMap((round) => [`${round}a`, `${round}b`]));
  },
);

test("a link's rotated files are found beside its target", async ({ log, expect }) => {
  log.write('one\n');
  log.follow({ path: log.link('app.log') });
  await log.reaches('one');
  rotateAsKubelet(log, 0);
  log.write('two\n');
  rotateAsKubelet(log, 1);
  log.write('three\n');
  await log.reaches('three');
  expect(log.seen).toEqual(['one', 'two', 'three']);
});

test('a link that is pointed at one file after another is followed through them all', async ({ log, expect }) => {
  for (const n of [7, 8]) log.write(`${n}a\n`, `_v${n}`);
  const path = log.link('app.log_v8');
  expect(await log.read({ path })).toEqual(['8a']);
  for (const n of [8, 9, 10]) log.write(`${n}b\n`, `_v${n}`);
  log.link('app.log_v10');
  expect(await log.read({ path })).toEqual(['8b', '9b', '10b']);
  expect(await log.read({ path })).toEqual([]);
});

test('numbers that fall with age are read in order too', async ({ log, expect }) => {
  log.write('one\n');
  await log.read();
  for (const n of range(1, 7)) {
    log.rename('', `.${n}`);
    log.write(`after ${n}\n`);
    if (n % 3 === 0) await log.read();
  }
  expect(log.seen).toEqual(['one', ...range(1, 7).map((n) => `after ${n}`)]);
});

test('files that were never this one are not read, however new', async ({ log, expect }) => {
  log.write('another worker\n', '-2');
  log.write('one\n');
  await log.read();
  log.rename('', '.1');
  log.write('goes on\n', '-2');
  log.write('two\n');
  expect(await log.read()).toEqual(['two']);
  log.rename('.1', '.2');
  log.rename('', '.1');
  log.write('restored from an archive\n', '.9');
  log.write('three\n');
  expect(await log.read()).toEqual(['GAP', 'three']);
  expect(log.gaps).toEqual([expect.stringContaining('app.log.9 was not read')]);
});

test.for([1, 5000])('generations that start with the same %i bytes are told apart', async (length, { log, expect }) => {
  const banner = '#'.repeat(length);
  log.write(`${banner}\nbefore\n`, '.1');
  log.write(`${banner}\none\n`);
  await log.read();
  fs.rmSync(`${log.path}.1`);
  log.rename('', '.2');
  log.compress('.2');
  log.write(`${banner}\ntwo\n`, '.1');
  log.write(`${banner}\nthree\n`);
  await log.read();
  expect(log.seen).toEqual([banner, 'one', banner, 'two', banner, 'three']);
});

test('an old file that had only a header is not mistaken for a later one, but is known if it grows', async ({
  log,
  expect,
}) => {
  log.write('header\n', '.2');
  log.write('before\n', '.1');
  log.write('');
  await log.read();
  log.write('the source\n', '.1');
  log.rename('.2', '.3');
  log.rename('.1', '.2');
  log.write('header\none\n');
  log.rename('', '.1');
  log.write('header\ntwo\n');
  fs.rmSync(`${log.path}.3`);
  expect(await log.read()).toEqual(['header', 'one', 'header', 'two']);
});

test('a short file with the header of a deleted one is not taken for its copy', async ({ log, expect }) => {
  log.write('header\na longer line\n');
  await log.read();
  log.rename('', '.2');
  log.write('header\none\n', '.1');
  log.write('header\ntwo\n');
  fs.rmSync(`${log.path}.2`);
  expect(await log.read()).toEqual(['GAP', 'header', 'one', 'header', 'two']);
});

test('a generation that was deleted unread is a gap, and the later ones are read', async ({ log, expect }) => {
  log.write('old\n', '.3');
  log.write('one\n');
  await log.read();
  fs.rmSync(log.path);
  log.write('two\n', '.1');
  log.write('three\n');
  expect(await log.read()).toEqual(['GAP', 'two', 'three']);
});

test('hundreds of old files, damaged ones too, are left alone by a position of a few kB', async ({ log, expect }) => {
  for (const n of range(2, 250)) log.write(`old ${n}\n`, `.${n}`);
  log.write('not gzip', '.250.gz');
  log.write('one\n');
  await log.read();
  log.rename('', '.1');
  log.write('two\n');
  expect(await log.read()).toEqual(['two']);
  expect(JSON.stringify(log.position).length).toBeLessThan(5000);
});

describe('a position of 0.1.0', () => {
  /** After all that the live file holds. */
  function stored(log) {
    const bytes = fs.readFileSync(log.path);
    const { ino, mtimeMs } = fs.statSync(log.path);
    const mark = (part) => [part.length, hashBytes(part)];
    const [head, tail] = [mark(bytes.subarray(0, bytes.indexOf(10) + 1)), mark(bytes.subarray(-256))];
    const place = { offset: bytes.length, line: 1, head, tail, inode: String(ino), modifiedMs: mtimeMs };
    return { ...place, isInLongLine: false, isFinished: false };
  }

  test.for([0, 1, 3])("goes on after %i of the kubelet's rotations", async (rotations, { log, expect }) => {
    log.write('read before\n');
    rotateAsKubelet(log, 0);
    log.write('read\n');
    log.position = stored(log);
    log.write('0\n');
    for (const round of range(1, rotations + 1)) {
      rotateAsKubelet(log, round);
      log.write(`${round}\n`);
    }
    await log.read();
    rotateAsKubelet(log, rotations + 1);
    log.write('last\n');
    await log.read();
    expect(log.seen).toEqual([...range(0, rotations + 1).map(String), 'last']);
  });

  test.for([
    ['rise', ['.3', '.2', '.1']],
    ['fall', ['.1', '.2', '.3']],
  ])('goes on where numbers %s with age', async ([, [old, own, later]], { log, expect }) => {
    log.write('read before\n', old);
    log.write('read\n');
    log.position = stored(log);
    log.write('one\n');
    log.rename('', own);
    log.compress(own);
    log.write('two\n', later);
    log.write('three\n');
    expect(await log.read()).toEqual(['one', 'two', 'three']);
  });

  test.for([
    ['a rotated file', 'one\n', ['one', 'two']],
    ['a copy', 'two\n', ['two']],
  ])('that is in no file yet goes on past %s of a later time', async ([, rotated, wanted], { log, expect }) => {
    log.write('before the source\n', '.2');
    log.write('');
    log.position = { ...stored(log), inode: '', modifiedMs: fs.statSync(`${log.path}.2`).mtimeMs, isFinished: true };
    log.write(rotated, '.1');
    log.write('two\n');
    expect(await log.read()).toEqual(wanted);
  });
});

describe.skipIf(lacks('logrotate'))('logrotate', () => {
  const modes = [
    'create',
    'nocreate, compress',
    'create, compress, delaycompress, start 0',
    'create, extension .log, compress',
    'create, dateext, dateformat -%Y%m%d-ROUND',
    'create, olddir old',
    'renamecopy',
    'copy',
    'copytruncate',
    'copytruncate, compress, olddir old',
  ];
  // A writer that does not append goes on at its old offset after a truncation, which leaves a hole.
  const cases = modes.flatMap((mode) => (mode.startsWith('copy') ? ['a', 'w'] : ['w']).map((flags) => [mode, flags]));

  test.for(cases)('%s loses and repeats nothing, with a writer in mode %s', async ([mode, flags], { log, expect }) => {
    const options = { rotatedDir: `${log.folder}/old` };
    fs.mkdirSync(options.rotatedDir);
    const written = [];
    let file = fs.openSync(log.path, flags);
    const write = (line) => {
      written.push(line);
      fs.writeSync(file, `${line}\n`);
    };
    await log.read(options);
    // The source is down for two rotations, reads between the next ones, and is down for the last two.
    for (const round of range(0, 5)) {
      write(`${round}a`);
      if (round === 2 || round === 3) await log.aged().read(options);
      write(`${round}b`);
      const rules = ['rotate 9', ...mode.replace('ROUND', round).split(', ')];
      fs.writeFileSync(`${log.folder}/rules`, `${log.path} {\n${rules.join('\n')}\n}\n`, { mode: 0o644 });
      const env = { PATH: `${process.env.PATH}:/usr/sbin` };
      await promisify(execFile)('logrotate', ['--force', '--state', 'state', 'rules'], { cwd: log.folder, env });
      if (mode.startsWith('copy')) continue;
      fs.closeSync(file);
      file = fs.openSync(log.path, flags);
    }
    write('last');
    fs.closeSync(file);
    await log.aged().read(options);
    expect(log.seen).toEqual(written);
  });
});
