import { LRUCache } from 'lru-cache';
import type { Execution } from './execution.ts';
import type { RunRecord } from './record.ts';

/** Replaying fewer steps costs little more than a turn. */
const longSteps = 32;
/** About what a suspended function takes, besides the values that it was given. */
const executionBytes = 4096;
const mb = 1024 * 1024;

/**
 * The functions of one workflow that a node keeps in memory, to spare their replays. A short run stays only while a
 * call or a step is under way. A long one stays while it waits too, or its replays would add up to quadratic time.
 */
export class Executions {
  readonly #short = new LRUCache<string, Execution>({ max: 8192, maxSize: 64 * mb });
  readonly #long = new LRUCache<string, Execution>({ max: 8192, maxSize: 128 * mb });

  static isLong(run: RunRecord): boolean {
    return run.steps.length >= longSteps;
  }

  get(key: string): Execution | undefined {
    return this.#short.peek(key) ?? this.#long.peek(key);
  }

  /** Without an execution, it only forgets the key's. */
  keep(key: string, run: RunRecord, execution: Execution | undefined): void {
    const isLong = Executions.isLong(run);
    const [own, other] = isLong ? [this.#long, this.#short] : [this.#short, this.#long];
    other.delete(key);
    if (!execution || execution.trouble || (run.busy === 0 && !(isLong && run.status === 'running'))) {
      own.delete(key);
      return;
    }
    // The cache takes no new size for a value that it has. In coarse steps, a turn seldom has to take it out.
    const size = executionBytes * (1 + Math.round(run.bytes / executionBytes));
    if (size !== execution.keptBytes) own.delete(key);
    execution.keptBytes = size;
    own.set(key, execution, { size });
  }
}
