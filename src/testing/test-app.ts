import { type App, isApp } from '../app/app.ts';
import type { EventType } from '../app/event.ts';
import { shown } from '../app/name.ts';
import { checkOptions } from '../app/options.ts';
import { storedName } from '../app/renames.ts';
import type { Topic } from '../app/topic.ts';
import { holdingWindows } from '../app/windows/window.ts';
import type { StepAttempt } from '../app/workflows/work.ts';
import type { Workflow } from '../app/workflows/workflow.ts';
import { decode } from '../base/codec.ts';
import { SlotmeshError } from '../base/errors.ts';
import { type Log, silentLog } from '../base/world.ts';
import { Client } from '../client/client.ts';
import { closeWindows } from '../client/close-windows.ts';
import { feedsOf } from '../client/feeds.ts';
import { runOwnApp } from '../node/deploy/own-app.ts';
import type { DeadLetter } from '../wire/calls.ts';
import { asSubject, type SubjectClient } from './as-subject.ts';
import { FakeSteps } from './fake-steps.ts';
import { loneAddress, startLoneNode } from './lone-node.ts';
import { SeenLetters } from './seen-letters.ts';
import { TestClock } from './test-clock.ts';
import { openTestFeed, type TestFeed } from './test-feed.ts';

export interface TestOptions {
  /** Where the clock starts. 2030-01-01T00:00:00Z by default. */
  readonly now?: number | Date;
  /** Keeps windows open until `closeWindows`, as `slotmesh run` does. */
  readonly holdWindows?: boolean;
  /** The real time that an async handler is given before the clock moves on without it. 1 s by default. */
  readonly graceMs?: number;
  /** Takes what handlers and the node log. Nothing is printed by default. */
  readonly log?: Log;
}

/** Twice the rounds from a change to the close that it allows. A feed's reports take as many again. */
const calmRounds = 8;

/** An app that runs in this process. Its members work when destructured. */
export interface TestApp {
  readonly client: Client;
  /** One more client, which closes with the app. */
  connect(): Promise<Client>;
  /**
   * Sends events as a page would, so that handlers see this `ctx.subject`.
   *
   * @example
   * await as('ann').request(Say, { room: 'lobby', text: 'hello' });
   */
  as(subject: string | number): SubjectClient;
  /** What `ctx.now` gives. */
  now(): number;
  /** Runs all that is under way, then moves the clock, stopping for each timer, back-off and timeout on the way. */
  advance(ms: number): Promise<void>;
  /** Runs all that is under way, then gives everything that the topic has had, oldest first. */
  published<Value>(topic: Topic<Value>): Promise<{ key: string; value: Value }[]>;
  /** Runs all that is under way, then gives the dead letters, oldest first. */
  deadLetters(): Promise<DeadLetter[]>;
  /**
   * Opens a feed of one kind of event, which can be paused to see what an outage does to windows and joins.
   *
   * @example
   * const sales = await feed('shop', Sale);
   * await sales.pause();
   */
  feed<Input>(name: string, event: EventType<Input, unknown, unknown>): Promise<TestFeed<Input>>;
  /**
   * Runs this in place of a workflow's step from now on, with the step's attempts, back-off and timeout.
   *
   * @example
   * fakeStep(checkout, 'charge', () => ({ receipt: 'r1' }));
   */
  fakeStep(workflow: Workflow | string, step: string, fake: (attempt: StepAttempt & { key: string }) => unknown): void;
  /** Closes every open window, as `slotmesh run` does at the end of its input. */
  closeWindows(): Promise<void>;
  /** Replaces the code and keeps the data, to test a `migrate` or a rename. It refuses what a real deploy would. */
  deploy(app: App, options?: { readonly acceptLoss?: boolean }): Promise<void>;
  /** Rejects if there is a dead letter that the test has not listed, and that none of its calls was rejected with. */
  close(): Promise<void>;
  [Symbol.asyncDispose](): Promise<void>;
}

/**
 * Runs an app in this process, on a clock that only the test moves.
 *
 * @example
 * const { client, advance, published, close } = await testApp(app);
 * await client.send(Heartbeat, { device: 'd1' });
 * await advance(60_000);
 * assert.equal((await published(Alerts)).length, 1);
 * await close();
 */
export async function testApp(app: App, options: TestOptions = {}): Promise<TestApp> {
  const { now = Date.UTC(2030, 0, 1), graceMs = 1000, log = silentLog, holdWindows = false } = options;
  const clock = new TestClock(checkedMs('now', Number(now)));
  const publications: { topic: string; key: string; value: Buffer }[] = [];
  const fakes = new FakeSteps();
  const seen = new SeenLetters();
  const { host, world } = await startLoneNode(toRun(app, holdWindows), clock, log, {
    onPublish: (topic, key, value) => publications.push({ topic, key, value: Buffer.from(value) }),
    rehearsal: fakes,
  });
  const { engine } = host.incarnation!;
  const clients: Client[] = [];

  async function connect(): Promise<Client> {
    await clock.drain();
    const client = await Client.open(world, [loneAddress]);
    clients.push(client);
    seen.watch(client);
    await clock.drain();
    return keepingTimeAfter(client, ['send', 'request', 'sendAll', 'settled'], keepTime);
  }

  async function waitWhile(isBusy: () => boolean): Promise<void> {
    for (await clock.drain(); host.incarnation && isBusy(); await clock.drain()) await clock.pause();
  }

  /** Runs rounds of event time until they close nothing more. */
  async function keepTime(isBusy = (): boolean => engine.stats.isBusy): Promise<void> {
    for (let calm = 0; calm < calmRounds && host.incarnation && engine.eventTime.isOn; ) {
      const { handled } = engine.stats;
      const feeds = clients.map((client) => client[feedsOf]).filter(({ isActive }) => isActive);
      if (feeds.length === 0) await engine.timekeeping.keepTime();
      await Promise.allSettled(feeds.map((each) => each.report()));
      await waitWhile(isBusy);
      const needed = feeds.length > 0 ? 1 : 2;
      calm = engine.stats.handled === handled ? calm + needed : 0;
    }
  }

  async function rest(): Promise<void> {
    const isBusy = (): boolean => engine.stats.isBusy || clock.hasHandlerYoungerThan(graceMs);
    await waitWhile(isBusy);
    await keepTime(isBusy);
  }

  async function advance(ms: number): Promise<void> {
    const endMs = clock.wall() + checkedMs('the time to advance', ms);
    await rest();
    do {
      // An alarm whose time has come already is held by a feed, and no stop would help it.
      const alarmMs = Math.ceil(engine.eventTime.nextAlarmMs);
      const nextMs = Math.min(
        endMs,
        clock.nextAppWaitMs,
        engine.stats.nextTimerMs,
        alarmMs > clock.wall() ? alarmMs : endMs,
      );
      await clock.moveTo(Math.max(nextMs, clock.wall()));
      engine.wake();
      await rest();
    } while (clock.wall() < endMs);
  }

  /** With a client of its own, since the test may have closed its. */
  async function overlooked(): Promise<Error | undefined> {
    await clock.drain();
    if (!host.incarnation || engine.stats.deadLetters === 0) return undefined;
    clients.push(await Client.open(world, [loneAddress]));
    return seen.overlooked(clients.at(-1)!.deadLetters());
  }

  async function close(): Promise<void> {
    const error = await overlooked();
    await Promise.all(clients.map((client) => client.close({ timeoutMs: 0 })));
    await host.close();
    await clock.drain();
    clock.stop();
    if (error) throw error;
  }

  const client = await connect();
  return {
    client,
    connect,
    as: (subject) => keepingTimeAfter(asSubject(client, subject), ['send', 'request'], keepTime),
    advance,
    close,
    [Symbol.asyncDispose]: close,
    now: () => clock.wall(),
    feed: (name, event) => openTestFeed(client, name, event, rest),
    fakeStep(workflow, step, fake) {
      const name = typeof workflow === 'string' ? workflow : workflow?.name;
      if (!host.app.units.get(name)?.isWorkflow || typeof fake !== 'function') {
        throw new SlotmeshError(
          'BAD_INPUT',
          `fakeStep takes a workflow of the app, a step's name and a function, found ${shown(name)}`,
        );
      }
      fakes.set(name, step, fake);
    },
    closeWindows: () => closeWindows(client, host.app),
    async published<Value>({ name }: Topic<Value>) {
      await rest();
      const own = publications.filter(({ topic }) => topic === storedName(engine.app.topics, name));
      return own.map(({ key, value }) => ({ key, value: decode<Value>(value) }));
    },
    async deadLetters() {
      await rest();
      const letters: DeadLetter[] = [];
      for await (const letter of client.deadLetters()) letters.push(letter);
      return letters.sort((a, b) => a.time - b.time);
    },
    async deploy(next, { acceptLoss = false } = {}) {
      await rest();
      await runOwnApp(toRun(next, holdWindows), { host, world, acceptLoss });
      await host.recorded();
    },
  };
}

/** On a cluster, windows close a moment after the events that pass them. Here they have by the time that a call ends. */
function keepingTimeAfter<Calls>(client: Calls, methods: (keyof Calls)[], keepTime: () => Promise<void>): Calls {
  for (const method of methods) {
    const call = (client[method] as (...args: unknown[]) => Promise<unknown>).bind(client);
    client[method] = ((...args: unknown[]) => call(...args).finally(keepTime)) as never;
  }
  return client;
}

function toRun(app: App, holdWindows: boolean): App {
  if (!isApp(app)) throw new SlotmeshError('BAD_APP', 'the app must be what defineApp returns');
  checkOptions(app);
  return holdWindows ? holdingWindows(app) : app;
}

function checkedMs(what: string, ms: number): number {
  if (Number.isFinite(ms) && ms >= 0) return ms;
  throw new SlotmeshError('BAD_SETTING', `${what} must be 0 or more milliseconds, found ${shown(ms)}`);
}
