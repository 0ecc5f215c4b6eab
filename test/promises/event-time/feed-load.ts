import { deepStrictEqual, ok } from 'node:assert';
import { openTestFeed, type TestFeed } from '../../../src/testing/test-feed.ts';
import type { Stage } from '../features/stage.ts';
import { plainAligned, plainGaps, plainJoin, type Timed } from './plain.ts';
import { latenessMs, Raw, results, spans, textOf } from './units.ts';

const keys = ['a', 'b', 'c'];
const pollMs = 250;
const pollsMax = 200;

/**
 * Feeds of every kind bring the same keys' events, each in order but for the lateness, and each with pauses that are
 * many times as long. A shuffled replay of old events runs beside them. No event may be late, whatever else goes wrong.
 */
export class FeedLoad {
  /** The results that had come while the feeds were still running. */
  closedEarly = 0;
  readonly #stage: Stage;
  readonly #gapMaxMs: number;
  readonly #made: Timed[] = [];
  readonly #running: Promise<unknown>[] = [];
  readonly #share: number;
  #named: string[] = [];
  #isStopping = false;

  /** `gapMaxMs` is the longest time between two events of a feed. One kind of feed runs, and this `share` of the others. */
  constructor(stage: Stage, { gapMaxMs, share }: { gapMaxMs: number; share: number }) {
    this.#share = share;
    this.#stage = stage;
    this.#gapMaxMs = gapMaxMs;
  }

  get events(): number {
    return this.#made.length;
  }

  /** Resolves once the cluster knows of every feed. */
  async start(): Promise<void> {
    const { client, patient, random, sleep } = this.#stage;
    // The slowest feed hides what the others get wrong, so runs have different sets of them.
    const first = Math.floor(random() * 4);
    const has = [0, 1, 2, 3].map((kind) => kind === first || random() < this.#share);
    const source = has[0] && (await openTestFeed(client, 'source', Raw, async () => {}, patient));
    if (has[1]) await client.sendAll(Raw, [], { ...patient, feed: 'uploads' });
    if (has[2]) this.#run(client.sendAll(Raw, this.#stream(), { ...patient, feed: 'stream' }));
    if (has[3]) this.#run(client.sendAll(Raw, this.#stream(), patient));
    this.#named = [...(has[1] ? ['uploads'] : []), ...(has[2] ? ['stream'] : [])];
    await sleep(300);
    if (source) this.#run(this.#follow(source));
    if (has[1]) this.#run(this.#upload());
    this.#run(this.#replay());
  }

  /** Call it once the faults have ended. */
  async finish(): Promise<void> {
    const { client, patient, sleep } = this.#stage;
    await sleep(4000);
    this.closedEarly = Object.values(await this.#results()).flat().length;
    this.#isStopping = true;
    await Promise.all(this.#running);
    for (const name of this.#named) await client.admin.forgetFeed(name, patient);
    const expected = this.#expected();
    for (let polls = 1; ; polls++) {
      const found = await this.#results();
      if (polls === pollsMax || Object.values(found).flat().length >= Object.values(expected).flat().length) {
        await this.#checkLetters();
        deepStrictEqual(
          found,
          expected,
          `the windows and joins are not those of a plain calculation: ${difference(found, expected)}`,
        );
        return;
      }
      if (polls % 10 === 0) await this.#checkLetters();
      await sleep(pollMs);
    }
  }

  #run(task: Promise<unknown>): void {
    task.catch(() => {});
    this.#running.push(task);
  }

  #make(time: number): Timed {
    const { random } = this.#stage;
    const timed = {
      key: keys[Math.floor(random() * keys.length)]!,
      id: this.#made.length,
      time,
      isLeft: random() < 0.5,
    };
    this.#made.push(timed);
    return timed;
  }

  /** What has happened since it last gave any. It mostly keeps up, and now and then pauses. */
  async *#bursts(onPause?: () => Promise<void>): AsyncGenerator<Timed[]> {
    const { random, sleep, wall } = this.#stage;
    for (let nextMs = wall(); !this.#isStopping; ) {
      const isPause = random() < 0.1;
      if (isPause) await onPause?.();
      await sleep(isPause ? random() * 2500 : random() * latenessMs * 0.4);
      const events: Timed[] = [];
      // A source that was not paused has passed for caught up, however long it was kept from sending.
      if (onPause && !isPause) nextMs = Math.max(nextMs, wall() - latenessMs * 0.4);
      for (; nextMs <= wall(); nextMs += Math.ceil(random() * this.#gapMaxMs)) {
        events.push(this.#make(nextMs - Math.floor(random() * latenessMs * 0.4)));
      }
      yield events;
    }
  }

  async *#stream(): AsyncGenerator<Timed> {
    for await (const events of this.#bursts()) yield* events;
  }

  async #follow(source: TestFeed<Timed>): Promise<void> {
    for await (const events of this.#bursts(source.pause)) {
      await source.send(...events);
      await source.resume();
    }
  }

  async #upload(): Promise<void> {
    const { client, patient, sleep } = this.#stage;
    for await (const events of this.#bursts()) {
      await client.sendAll(Raw, events.reverse(), { ...patient, feed: 'uploads' });
      await sleep(200);
    }
  }

  async #replay(): Promise<void> {
    const { client, patient, random, sleep, wall } = this.#stage;
    await sleep(random() * 3000);
    const fromMs = wall() - 30 * 86_400_000;
    const events = Array.from({ length: 40 }, () => this.#make(fromMs + Math.floor(random() * 3000)));
    await client.sendAll(Raw, events, patient);
  }

  #expected(): Record<string, string[]> {
    const byKey = keys.map((key) => [key, this.#made.filter((it) => it.key === key)] as const);
    const texts = (windowsOf: (events: Timed[]) => ReturnType<typeof plainGaps>): string[] =>
      byKey
        .flatMap(([key, events]) => windowsOf(events).map(({ start, end, ids }) => textOf(key, start, end, ids)))
        .sort();
    const sliding = (events: Timed[]) => plainAligned(events, spans.slidingMs, spans.slideMs);
    const parts = sliding(this.#made).flatMap(({ start, ids }) =>
      ids.map((id) => ({ ...this.#made[id]!, time: start })),
    );
    return {
      'fed-tumbling': texts((events) => plainAligned(events, spans.tumblingMs)),
      'fed-sliding': texts(sliding),
      'fed-gap': texts((events) => plainGaps(events, spans.gapMs)),
      'fed-total': plainAligned(parts, spans.totalMs)
        .map(({ start, end, ids }) => textOf('all', start, end, ids))
        .sort(),
      'fed-join': byKey.flatMap(([, events]) => plainJoin(events, spans.withinMs)).sort(),
    };
  }

  async #results(): Promise<Record<string, string[]>> {
    const { client, patient } = this.#stage;
    const found: Record<string, string[]> = {};
    for await (const { key, state } of client.scan(results, patient)) found[key] = state.texts.sort();
    return found;
  }

  async #checkLetters(): Promise<void> {
    const { client, patient } = this.#stage;
    for await (const { unit = '', message } of client.deadLetters(patient)) {
      ok(!unit.startsWith('fed-') && unit !== 'parse' && unit !== 'results', `an event of a feed failed: ${message}`);
    }
  }
}

function difference(found: Record<string, string[]>, expected: Record<string, string[]>): string {
  const lacking = (one: string[] = [], other: string[] = []) => one.filter((text) => !other.includes(text)).slice(0, 3);
  return JSON.stringify(
    Object.keys(expected).map((name) => ({
      name,
      missing: lacking(expected[name], found[name]),
      extra: lacking(found[name], expected[name]),
    })),
  );
}
