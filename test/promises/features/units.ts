// Units for windows, collections, clear, idleMs and migrate. The simulator and the chaos test both run them.
import { event, list, map, unit, window } from 'slotmesh';

export type Numbered = { key: string; number: number };
export type Timed = Numbered & { time: number };
export type Closing = { window: string; start: number; end: number; numbers: number[] };
export type Contents = { shelf: [string, number][]; queue: number[] };

/** Event time moves by days, so that no outage or jump of a clock makes a mark late. */
export const dayMs = 86_400_000;
export const latenessMs = 5 * dayMs;
export const layouts = {
  tumbling: { size: 4 * dayMs },
  sliding: { size: 8 * dayMs, slide: 4 * dayMs },
  gap: { gap: 3 * dayMs },
};
export const idleMs = 1500;
/** Its migration to any even version fails. */
export const brittleKey = 'brittle';

/** Replies with the code's version, and with what the basket held before. */
export const Mark = event<Timed>('mark', { key: 'key', time: 'time' }).returns<Contents & { version: number }>();
/** Replies with the owner's time, and with the key's last beat if it remembers one. */
export const Beat = event<Numbered>('beat', { key: 'key' }).returns<{ now: number; last: number | null }>();
export const Closed = event<{ key: string; closing: Closing }>('closed', { key: 'key' });

const windowOf = (name: string, layout: { size: number } | { gap: number }, lateness: number, Event: typeof Mark) =>
  window(name, { ...layout, lateness, state: () => [] as number[] })
    .on(Event, ({ number }, ctx) => void ctx.state.push(number))
    .close(({ key, start, end, state, emit }) =>
      emit(Closed, { key, closing: { window: name, start, end, numbers: state } }),
    );

export const markWindows = Object.entries(layouts).map(([name, layout]) => windowOf(name, layout, latenessMs, Mark));
/** In arrival time, so the last one of a key closes by a timer. */
export const beatWindow = windowOf('arrival', { size: 1000 }, 0, Beat as never);

export const closings = unit('closings', { state: () => ({ all: list<Closing>() }) }).on(
  Closed,
  ({ closing }, ctx) => void ctx.state.all.push(closing),
);

export const presence = unit('presence', { state: () => ({ last: null as number | null }), idleMs }).on(
  Beat,
  ({ number }, { state, now, reply }) => {
    reply({ now, last: state.last });
    state.last = number;
  },
);

export const basketAt = (version: number) =>
  unit('basket', { state: () => ({ shelf: map<number>(), queue: list<number>() }) }).on(Mark, ({ number }, ctx) => {
    const { shelf, queue } = ctx.state;
    ctx.reply({ version, shelf: [...shelf], queue: [...queue] });
    if (number % 7 === 3) return ctx.clear();
    shelf.set(`s${number % 4}`, number);
    shelf.delete(`s${(3 * number + 1) % 5}`);
    if (queue.push(number) > 2) queue.shift();
  });

export const passportAt = (version: number) =>
  unit('passport', {
    state: () => ({ key: '', migrations: [] as [from: number, to: number][], numbers: list<number>() }),
    version,
    migrate(old, from) {
      old.migrations.push([from, version]);
      if (old.key !== brittleKey || version % 2 === 1) return old;
      old.numbers.pop();
      throw new Error('the migration broke halfway');
    },
  }).on(Mark, ({ key, number }, { state }) => {
    state.key = key;
    state.numbers.push(number);
    return number % 5 === 0 ? Promise.resolve() : undefined;
  });

/** Replies with the lines from before it. */
export const Jot = event<Numbered>('jot', { key: 'key' }).returns<number[]>();

export const jotter = unit('jotter', { state: () => ({ count: 0, lines: list<number>() }), attempts: 2 }).on(
  Jot,
  async ({ number }, { state, reply, attempt }) => {
    if (number % 5 === 0 && attempt === 1) throw new Error('a repair has to wait for this back-off');
    // Some outlast their batch, so that a repair has to wait in the mailbox.
    for (let steps = (number % 3) * 20; steps > 0; steps--) await undefined;
    reply([...state.lines]);
    state.lines.push(number);
    state.count++;
  },
);

export const featureUnitsAt = (version: number) => [
  jotter,
  basketAt(version),
  passportAt(version),
  presence,
  closings,
  beatWindow,
  ...markWindows,
];
