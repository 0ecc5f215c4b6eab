import assert from 'node:assert/strict';
import { existsSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { type Random, seededRandom } from '../../src/base/random.ts';
import { type Books, checkInstant, type Span } from '../cluster/harness/books.ts';
import { Cluster, type NodeSetup } from '../cluster/harness/cluster.ts';
import { retryBlamed } from '../cluster/harness/load.ts';
import { until } from '../cluster/harness/until.ts';
import { checkIndexes } from '../promises/indexes/index-load.ts';
import { stageOf } from './stage.ts';

/** Newer than any state in a snapshot. */
const restoredVersion = 1_000_001;

export interface SnapshotsOptions {
  /** Each restore takes a cluster of its own, so only a random sample is restored. */
  readonly sampleSize: number;
  readonly random: Random;
  readonly timeoutMs: number;
}

/** Runs `slotmesh snapshot` again and again, whatever happens to the cluster. */
export class Snapshots {
  taken = 0;
  /** A snapshot rightly fails when a node stops before its rows are read. */
  failed = 0;

  readonly #cluster: Cluster;
  readonly #books: Books;
  readonly #options: SnapshotsOptions;
  readonly #sample: { readonly file: string; readonly span: Span }[] = [];
  readonly #taking: Promise<void>;
  #isStopping = false;

  constructor(cluster: Cluster, books: Books, options: SnapshotsOptions) {
    this.#cluster = cluster;
    this.#books = books;
    this.#options = options;
    this.#taking = this.#repeat();
    // `stop` reports it.
    this.#taking.catch(() => {});
  }

  stop(): Promise<void> {
    this.#isStopping = true;
    return this.#taking;
  }

  /** Restores each of the sample into a new cluster, and checks what holds at any instant. Returns how many. */
  async check(setup: NodeSetup): Promise<number> {
    const { timeoutMs } = this.#options;
    for (const { file, span } of this.#sample) {
      console.error(`${new Date().toISOString()} restore ${file}`);
      const restored = new Cluster();
      this.#cluster.onClose(() => restored.close());
      await restored.found(['r'], setup);
      await (await stageOf(restored, seededRandom(0), timeoutMs)).deploy(restoredVersion);
      const { status, stderr } = await restored.command('restore', file, '--timeout', String(timeoutMs));
      assert.equal(status, 0, `${file} could not be restored: ${stderr}`);
      const retried = await retryBlamed(restored.client);
      // The flows that were under way end in their own time.
      const isRight = (): Promise<boolean> => checkInstant(restored.client, span, retried).then(() => true);
      await until(`${file} to show one instant`, isRight);
      await restored.client.settled();
      assert((await checkIndexes(restored.client, { timeoutMs })) > 0, `${file} has no key with an index`);
      await restored.close();
    }
    return this.#sample.length;
  }

  async #repeat(): Promise<void> {
    const { sampleSize, random } = this.#options;
    for (; !this.#isStopping; await sleep(random() * 1000)) {
      if (this.#cluster.running.length === 0) continue;
      const file = join(this.#cluster.folder, `${this.taken + this.failed}.snapshot`);
      const endSpan = this.#books.startSpan();
      const { status, stderr } = await this.#cluster.command('snapshot', file);
      console.error(`${new Date().toISOString()} snapshot: ${stderr.trim()}`);
      assert.equal(existsSync(file), status === 0, 'a snapshot leaves a file if, and only if, it succeeds');
      if (status !== 0) {
        this.failed++;
        continue;
      }
      // Reservoir sampling, which gives every snapshot the same chance.
      const place = this.taken < sampleSize ? this.taken : Math.floor(random() * (this.taken + 1));
      this.taken++;
      const dropped = place < sampleSize ? this.#sample.splice(place, 1, { file, span: endSpan() })[0]?.file : file;
      if (dropped) rmSync(dropped);
    }
  }
}
