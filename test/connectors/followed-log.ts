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
  gaps = [];
  position;
  stop = new AbortController();
  #seconds = Math.floor(Date.now() / 1000) - 10_000;

  write(text, suffix = '') {
    fs.appendFileSync(this.path + suffix, text);
    this.#date(this.path + suffix);
  }

  /** Each write is dated later than the last, and long enough ago that nobody waits for the file to be still. */
  #date(path) {
    this.#seconds += 10;
    fs.utimesSync(path, this.#seconds, this.#seconds);
  }

  /** Dates the files that others wrote, in an order that says nothing. */
  aged() {
    for (const name of fs.readdirSync(this.folder, { recursive: true })) this.#date(join(this.folder, name));
    return this;
  }

  rename(from, to) {
    fs.renameSync(this.path + from, this.path + to);
  }

  copyAndTruncate(to) {
    this.write(fs.readFileSync(this.path), to);
    fs.truncateSync(this.path);
  }

  compress(suffix, { keepsTime = true } = {}) {
    const [plain, packed] = [this.path + suffix, `${this.path}${suffix}.gz`];
    fs.writeFileSync(packed, gzipSync(fs.readFileSync(plain)));
    if (keepsTime) fs.utimesSync(packed, new Date(), fs.statSync(plain).mtime);
    else this.#date(packed);
    fs.rmSync(plain);
  }

  /** Makes or moves a link in another folder, and gives its path. */
  link(name) {
    const path = join(this.folder, 'containers', 'web.log');
    fs.mkdirSync(join(this.folder, 'containers'), { recursive: true });
    fs.rmSync(path, { force: true });
    fs.symlinkSync(join('..', name), path);
    return path;
  }

  async read({ follow = false, format = 'text', jsonSchema, ...options } = {}) {
    const before = this.seen.length;
    const source = fileSource({ path: this.path, format, ...options });
    for await (const record of source.read(this.position, { follow, jsonSchema, signal: this.stop.signal })) {
      this.position = record.position;
      if ('gap' in record) {
        this.seen.push('GAP');
        this.gaps.push(record.gap);
      } else if ('problem' in record) this.seen.push(`${record.place}: ${record.problem}`);
      else if ('payload' in record) this.seen.push(format === 'text' ? record.payload.text : record.payload);
    }
    return this.seen.slice(before);
  }

  follow(options = {}) {
    const reading = this.read({ ...options, follow: true });
    this.following = reading.catch((error) => this.stop.signal.aborted || Promise.reject(error));
  }

  reaches(line) {
    return until(`the line ${line}`, () => this.seen.includes(line));
  }
}

export const test = plainTest.extend({
  log: async ({ task: _ }, use) => {
    const log = new Log();
    await use(log);
    log.stop.abort();
    await log.following;
    fs.rmSync(log.folder, { recursive: true });
  },
}).concurrent;
