import * as fs from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { gzipSync } from 'node:zlib';
import { test as plainTest } from 'vitest';
import { fileSource } from '../../src/connectors/index.ts';
import { until } from './rig.ts';

/** A log, and a reader of it that keeps its position as the cluster would. */
class Log {
  folder = fs.mkdtempSync(join(tmpdir(), 'slotmesh-followed-'));
  path = join(this.folder, 'app.log');
  seen = [];
  position;
  stop = new AbortController();
  #seconds = Math.floor(Date.now() / 1000) - 1000;

  /** Each write is dated later than the last, and long enough ago that nobody waits for the file to be still. */
  write(text, suffix = '') {
    fs.appendFileSync(this.path + suffix, text);
    this.#seconds += 10;
    fs.utimesSync(this.path + suffix, this.#seconds, this.#seconds);
  }

  rename(from, to) {
    fs.renameSync(this.path + from, this.path + to);
  }

  copyAndTruncate(to) {
    this.write(fs.readFileSync(this.path), to);
    fs.truncateSync(this.path);
  }

  compress(suffix) {
    const [plain, packed] = [this.path + suffix, `${this.path}${suffix}.gz`];
    fs.writeFileSync(packed, gzipSync(fs.readFileSync(plain)));
    fs.utimesSync(packed, new Date(), fs.statSync(plain).mtime);
    fs.rmSync(plain);
  }

  async read({ follow = false, format = 'text' } = {}) {
    const before = this.seen.length;
    const source = fileSource({ path: this.path, format });
    for await (const record of source.read(this.position, { follow, signal: this.stop.signal })) {
      this.position = record.position;
      if ('gap' in record) this.seen.push('GAP');
      else if ('problem' in record) this.seen.push(`${record.place}: ${record.problem}`);
      else if ('payload' in record) this.seen.push(format === 'text' ? record.payload.text : record.payload);
    }
    return this.seen.slice(before);
  }

  follow() {
    this.following = this.read({ follow: true }).catch((error) => this.stop.signal.aborted || Promise.reject(error));
  }

  reaches(line) {
    return until(`the line ${line}`, () => this.seen.includes(line));
  }
}

const test = plainTest.extend({
  log: async ({ task: _ }, use) => {
    const log = new Log();
    await use(log);
    log.stop.abort();
    await log.following;
    fs.rmSync(log.folder, { recursive: true });
  },
}).concurrent;

test('a partial last line waits for its end', async ({ log, expect }) => {
  log.write('\ufeffone\r\ntw');
  expect(await log.read()).toEqual(['one']);
  log.write('o\n');
  expect(await log.read()).toEqual(['two']);
  expect(await log.read()).toEqual([]);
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
    expect.stringContaining('app.log line 3: it is not valid JSON'),
    expect.stringContaining('app.log line 4: it is longer than the limit'),
    'app.log line 5: it is not valid UTF-8',
    2,
  ]);
});
