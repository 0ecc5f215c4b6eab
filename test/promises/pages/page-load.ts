import { deepStrictEqual, ok, strictEqual } from 'node:assert';
import type { WebClient } from '../../../src/web/client.ts';
import type { TokenSource } from '../../../src/web/tokens.ts';
import type { Rule } from '../../../src/wire/grant.ts';
import type { Stage } from '../features/stage.ts';
import { rooms, tickets } from './units.ts';

export interface PageStage extends Stage {
  grant(
    subject: string,
    rules: Record<'send' | 'read' | 'subscribe', Rule[]>,
    lifeMs: number,
  ): string | Promise<string>;
  /** `drop` resets its connection, and `vanish` ends it without a word. */
  open(token: TokenSource): Promise<{ web: WebClient; drop(): void; vanish(): void }>;
}

export interface PageLoadOptions {
  readonly pages: number;
  readonly gapMaxMs: number;
  readonly tokenLifeMs: number;
}

const roomNames = ['room-a', 'room-b'];
const rules = {
  send: [{ name: 'say', keyPrefix: 'room-' }, { name: 'depart', keyPrefix: 'room-' }, { name: 'open-ticket' }],
  read: [{ name: 'rooms', keyPrefix: 'room-' }],
  subscribe: [{ name: 'spoken', keyPrefix: 'room-' }],
};

type Opened = Awaited<ReturnType<PageStage['open']>>;

interface Visitor extends Opened {
  readonly name: string;
  /** By serial: what is known of each call. */
  readonly calls: { what: string; isDoubted?: boolean; isRefused?: boolean; place?: number }[];
  readonly heard: string[];
  watched: readonly string[];
  /** Leaves that it has registered, and those that were sent while it was away. */
  leaves: number;
  earlyLeaves: number;
}

/** Pages that talk, listen and watch, whose connections drop and whose tokens run out amid the faults. */
export class PageLoad {
  readonly totals = { calls: 0, heard: 0, connections: 0, tokens: 0, earlyLeaves: 0 };
  readonly #stage: PageStage;
  readonly #options: PageLoadOptions;
  readonly #visitors: Visitor[] = [];
  readonly #working: Promise<unknown>[] = [];
  readonly #listening: Promise<unknown>[] = [];
  #isStopped = false;

  constructor(stage: PageStage, options: PageLoadOptions) {
    this.#stage = stage;
    this.#options = options;
  }

  async start(): Promise<void> {
    for (let made = 0; made < this.#options.pages; made++) {
      const name = `page${made}`;
      const opened = await this.#stage.open(() => {
        this.totals.tokens++;
        return this.#stage.grant(`user of ${name}`, rules, this.#options.tokenLifeMs);
      });
      const visitor: Visitor = { ...opened, name, calls: [], heard: [], watched: [], leaves: 0, earlyLeaves: 0 };
      visitor.web.onState((state) => void (state === 'connected' && this.totals.connections++));
      this.#visitors.push(visitor);
      await this.#register(visitor);
    }
    for (const visitor of this.#visitors) {
      keep(this.#listening, this.#listen(visitor));
      keep(this.#listening, this.#watch(visitor));
      keep(this.#working, this.#talk(visitor));
    }
  }

  /** Call it once the faults have ended. */
  async finish(): Promise<void> {
    const { client, patient } = this.#stage;
    const roomAt = (name: string) => client.get(rooms, name, patient);
    this.#isStopped = true;
    await this.#drain();
    for (const visitor of this.#visitors) {
      // Nothing that it has given up can come after these.
      for (const room of roomNames) await this.#say(visitor, room, true, patient.timeoutMs);
    }
    const lines = new Map<string, string[]>();
    for (const room of roomNames) lines.set(room, (await roomAt(room))!.lines);
    const first = lines.get(roomNames[0]!)!;
    for (const visitor of this.#visitors) {
      for (const room of roomNames) checkLines(visitor, room, lines.get(room)!);
      await this.#checkTickets(visitor);
      await this.#until(() => visitor.heard.length >= first.length, `${visitor.name} has a gap in its subscription`);
      deepStrictEqual(visitor.heard, first, `${visitor.name} has a gap or a repeat in its subscription`);
      await this.#until(() => visitor.watched.length >= first.length, `${visitor.name} does not see the last state`);
      deepStrictEqual(visitor.watched, first, `${visitor.name} has watched another state`);
    }

    await this.#drain();
    for (const [index, { web, vanish }] of this.#visitors.entries()) await (index % 2 === 0 ? vanish() : web.close());
    const expected = new Map(this.#visitors.map(({ name, leaves }) => [`${name} user of ${name}`, leaves]));
    const departures = async () => (await roomAt(roomNames[0]!))!.departures;
    const sum = (counts: Map<string, number>) => [...counts.values()].reduce((total, count) => total + count, 0);
    await this.#until(async () => sum(await departures()) >= sum(expected), 'a leave was never sent');
    deepStrictEqual(await departures(), expected, 'a leave was not sent once');
    for (const { earlyLeaves, heard } of this.#visitors) {
      this.totals.earlyLeaves += earlyLeaves;
      this.totals.heard += heard.length;
    }
    await Promise.all(this.#listening.slice(2, 4));
  }

  async #drain(): Promise<void> {
    while (this.#working.length > 0) await Promise.all(this.#working.splice(0));
  }

  async #register(visitor: Visitor): Promise<void> {
    const onSent = (): void => {
      visitor.earlyLeaves++;
      keep(this.#working, this.#register(visitor));
    };
    await visitor.web.onLeave('depart', { room: roomNames[0], page: visitor.name }, { ...this.#stage.patient, onSent });
    visitor.leaves++;
  }

  async #talk(visitor: Visitor): Promise<void> {
    const { sleep, random, patient } = this.#stage;
    while (!this.#isStopped) {
      for (let left = 1 + this.#below(4); left > 0; left--) {
        const timeoutMs = this.#below(8) === 0 ? this.#below(40) : patient.timeoutMs;
        const [kind, room] = [this.#below(8), roomNames[this.#below(2)]!];
        if (kind === 0) keep(this.#working, this.#call(visitor, 'ticket', 'open-ticket', '', true, timeoutMs));
        else if (kind === 1) keep(this.#working, this.#call(visitor, 'forbidden', 'say', 'Hall', true, timeoutMs));
        else keep(this.#working, this.#say(visitor, room, kind % 2 === 0, timeoutMs));
      }
      await sleep(random() ** 2 * 10);
      if (this.#below(6) === 0) visitor.drop();
      await sleep(random() * this.#options.gapMaxMs);
    }
  }

  #say(visitor: Visitor, room: string, isRequest: boolean, timeoutMs: number): Promise<void> {
    return this.#call(visitor, room, 'say', room.toUpperCase(), isRequest, timeoutMs);
  }

  async #call(visitor: Visitor, what: string, event: string, room: string, isRequest: boolean, timeoutMs: number) {
    const call: Visitor['calls'][number] = { what };
    const line = { room, page: visitor.name, serial: visitor.calls.push(call) - 1 };
    const options = { timeoutMs, id: line.serial % 5 === 0 ? `line ${line.serial}` : undefined };
    try {
      const reply = await visitor.web[isRequest ? 'request' : 'send'](event, line, options);
      ok(what !== 'forbidden', 'a key outside the grant was taken');
      if (what === 'ticket') strictEqual(reply, line.serial, 'a ticket got the reply of another');
      else if (isRequest) call.place = reply as number;
      this.totals.calls++;
    } catch (error) {
      const isExpected = what === 'forbidden' && error.code === 'FORBIDDEN';
      const isImpatient = error.code === 'TIMEOUT' && timeoutMs < this.#stage.patient.timeoutMs;
      const foundNoRoom = error.outcome === 'not-applied' && /waiting for this call's key/.test(error.message);
      ok(isExpected || isImpatient || foundNoRoom || this.#stage.isBlame(error), error);
      call[error.outcome === 'not-applied' && !this.#stage.isBlame(error) ? 'isRefused' : 'isDoubted'] = true;
    }
  }

  async #listen({ web, heard }: Visitor): Promise<void> {
    for await (const { value } of web.subscribe('spoken', { key: roomNames[0], from: 'start' })) {
      const { page, serial, by } = value as { page: string; serial: number; by: string };
      strictEqual(by, `user of ${page}`, 'a handler saw the wrong subject');
      heard.push(`${page} ${serial}`);
    }
  }

  async #watch(visitor: Visitor): Promise<void> {
    for await (const state of visitor.web.watch('rooms', roomNames[0]!)) {
      const { lines = [] } = (state ?? {}) as { lines?: string[] };
      deepStrictEqual(lines.slice(0, visitor.watched.length), visitor.watched, 'a watched state went back');
      visitor.watched = lines;
    }
  }

  async #checkTickets({ name, calls }: Visitor): Promise<void> {
    const { client, patient } = this.#stage;
    const counted = (await client.get(tickets, name, patient))?.serials ?? [];
    strictEqual(
      new Set(counted).size,
      counted.length,
      `a page's call took effect twice: ${name} has tickets ${counted}`,
    );
    for (const [serial, { what, isDoubted, isRefused }] of calls.entries()) {
      if (what === 'ticket' && !isDoubted)
        strictEqual(counted.includes(serial), !isRefused, `ticket ${serial} of ${name}`);
    }
  }

  async #until(holds: () => boolean | Promise<boolean>, otherwise: string): Promise<void> {
    const { now, sleep } = this.#stage;
    for (const startMs = now(); !(await holds()); await sleep(200)) ok(now() - startMs < 30_000, otherwise);
  }

  #below(limit: number): number {
    return Math.floor(this.#stage.random() * limit);
  }
}

/** Its failure is met in `finish`. */
function keep(promises: Promise<unknown>[], promise: Promise<unknown>): void {
  promise.catch(() => {});
  promises.push(promise);
}

function checkLines({ name, calls }: Visitor, room: string, lines: readonly string[]): void {
  const serials = lines.filter((line) => line.startsWith(`${name} `)).map((line) => Number(line.split(' ')[1]));
  strictEqual(new Set(serials).size, serials.length, `a page's call took effect twice: ${name} in ${room}`);
  deepStrictEqual(
    serials,
    serials.toSorted((a, b) => a - b),
    `a page's calls were reordered: ${name} in ${room}`,
  );
  const said = new Set(serials);
  for (const [serial, { what, isDoubted, isRefused, place }] of calls.entries()) {
    const call = `call ${serial} of ${name}`;
    if (what !== room || isRefused) ok(!said.has(serial), `${call} was refused, and took effect`);
    else if (!isDoubted) ok(said.has(serial), `${call} was acknowledged and is lost`);
    if (what === room && place) strictEqual(lines[place - 1], `${name} ${serial}`, `${call} got the wrong reply`);
  }
}
