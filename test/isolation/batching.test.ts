// What events do never depends on which of them travel together.
import { inspect } from 'node:util';
import fc from 'fast-check';
import { type Context, defineApp, event, list, map, topic, unit } from 'slotmesh';
import { testApp } from 'slotmesh/testing';
import { expect, test } from 'vitest';
import { all } from '../app/rig.ts';

type Item = { n: number };
const newState = () => ({
  last: { n: 0 } as Item,
  all: [] as Item[],
  odd: {} as Record<string | symbol, unknown>,
  queue: list<Item>(),
  byName: map<Item>(),
});
type State = ReturnType<typeof newState>;

interface Payload {
  readonly key: string;
  /** The step's place in the sequence. */
  readonly n: number;
  readonly edits: readonly EditName[];
  /** What `second` does, if it takes the event. */
  readonly secondEdits: readonly EditName[];
  readonly ending: 'plainly' | 'at once' | 'later';
}

const keyed = (name: string) => event<Payload>(name, { key: 'key' }).returns<string>();
const events = { first: keyed('first'), second: keyed('second'), both: keyed('both'), query: keyed('query') };
const Echo = event<{ key: string; item: Item }>('echo', { key: 'key' });
const Items = topic<Item>('items');

/** Unlike equality, this tells -0 from 0, a hole from `undefined`, and one order of fields from another. */
const shown = (value: unknown): string => inspect(value, { depth: null, breakLength: Infinity });

interface Scope {
  readonly ctx: Context<State, string>;
  readonly unitName: 'first' | 'second';
  readonly payload: Payload;
  /** New for each edit. */
  readonly item: Item;
  /** Outlives the event, as an app's constant does. */
  readonly constant: Item;
}

const edits = {
  alias({ ctx, item }) {
    ctx.state.last = item;
    ctx.state.all.push(item);
  },
  aliasInCollections({ ctx, item }) {
    ctx.state.last = item;
    ctx.state.queue.push(item);
    ctx.state.byName.set('a', item);
  },
  aliasFromCollection: ({ ctx, item }) => (ctx.state.last = ctx.state.byName.get('a') ?? item),
  keepConstant: ({ ctx, constant }) => (ctx.state.last = constant),
  keepFrozen: ({ ctx, item }) => (ctx.state.last = Object.freeze(item)),
  changeLast: ({ ctx }) => (ctx.state.last.n += 100),
  changeEntries({ ctx }) {
    for (const entry of [ctx.state.queue.at(-1), ctx.state.byName.get('a')]) if (entry) entry.n += 1000;
  },
  takeEntries({ ctx }) {
    ctx.state.queue.shift();
    ctx.state.byName.delete('a');
  },
  readEntries: ({ ctx }) => ctx.reply(shown([[...ctx.state.queue], [...ctx.state.byName]])),
  spoil: ({ ctx }) => (ctx.state.odd.spoilt = () => {}),
  spoilEntry: ({ ctx, item }) => ctx.state.byName.set('a', Object.assign(item, { spoilt: Symbol() })),
  mend: ({ ctx }) => delete ctx.state.odd.spoilt,
  negativeZero: ({ ctx }) => (ctx.state.odd.zero = -0),
  undefinedField: ({ ctx }) => (ctx.state.odd.missing = undefined),
  unkeptParts: ({ ctx }) => Object.assign(ctx.state.odd, { holes: Array(2), [Symbol.for('unkept')]: 1 }),
  otherTypes: ({ ctx, item }) => (ctx.state.odd.types = [new Map([[1, item]]), new Date(item.n), Uint8Array.of(1), 1n]),
  assign: ({ ctx, item }) => (ctx.state = { ...ctx.state, last: item, all: [item] }),
  clear: ({ ctx }) => ctx.clear(),
  fail() {
    throw new Error('refused');
  },
  // The two units are in no order with each other, so each has an audience of its own.
  emit: ({ ctx, unitName }) => ctx.emit(Echo, { key: `${unitName} ${ctx.key}`, item: ctx.state.last }),
  publish: ({ ctx, unitName }) => unitName === 'first' && ctx.publish(Items, ctx.state.last),
  setTimer({ ctx, unitName, payload }) {
    const later = { ...payload, edits: ['changeLast'], secondEdits: ['changeLast'] } as const;
    ctx.timer('later', 500 + payload.n, events[unitName], later);
  },
  cancelTimer: ({ ctx }) => ctx.cancel('later'),
} satisfies Record<string, (scope: Scope) => unknown>;
type EditName = keyof typeof edits;

interface Step extends Omit<Payload, 'n'> {
  readonly event: keyof typeof events;
  readonly id?: string | undefined;
  /** Sends the step before once more, with its idempotency key if it has one. */
  readonly repeats?: boolean;
  /** The clock moves after this step, however the steps are split. */
  readonly waits?: boolean;
}

/** All that can be seen of the steps, when a batch ends after each one that `endsBatch` picks. */
async function outcomeOf(steps: readonly Step[], endsBatch: (index: number) => boolean) {
  const calls: Record<string, string[]> = {};
  const constants: Record<string, Item> = {};

  function note(unitName: string, { key, n }: Payload, { last, all, odd, queue, byName }: State): string {
    const call = `${n} saw ${shown({ last, all, odd, sizes: [queue.length, byName.size] })}`;
    calls[`${unitName} ${key}`] = [...(calls[`${unitName} ${key}`] ?? []), call];
    return call;
  }

  const handlerOf = (unitName: Scope['unitName']) => (payload: Payload, ctx: Scope['ctx']) => {
    const constant = constants[`${unitName} ${ctx.key}`] ?? { n: -1 };
    constants[`${unitName} ${ctx.key}`] = constant;
    ctx.reply(note(unitName, payload, ctx.state));
    const edit = (): void => {
      for (const name of unitName === 'first' ? payload.edits : payload.secondEdits)
        edits[name]({ ctx, unitName, payload, constant, item: { n: payload.n } });
    };
    if (payload.ending === 'plainly') return edit();
    return (payload.ending === 'later' ? new Promise(setImmediate) : Promise.resolve()).then(edit);
  };
  const units = [
    unit('first', { state: newState })
      .on(events.first, handlerOf('first'))
      .on(events.both, handlerOf('first'))
      .query(events.query, (payload, ctx) => {
        const call = note('first', payload, ctx.state as State);
        Reflect.set(ctx.state.last, 'n', -2);
        return call;
      }),
    unit('second', { state: newState }).on(events.second, handlerOf('second')).on(events.both, handlerOf('second')),
    unit('echo', { state: () => [] as Item[] }).on(Echo, ({ item }, ctx) => void ctx.state.push(item)),
  ];

  const { client, advance, deadLetters, published, close } = await testApp(defineApp({ units, topics: [Items] }));
  try {
    const replies: Promise<unknown>[] = [];
    let n = 0;
    for (const [index, { repeats, waits }] of steps.entries()) {
      if (!repeats) n = index;
      const { event, id, key, edits, secondEdits, ending } = steps[n]!;
      const flow = all(client.replies(events[event], { key, n, edits, secondEdits, ending }, { id }));
      replies.push(flow.catch(({ code, message, outcome }) => ({ code, message, outcome })));
      if (waits || endsBatch(index)) await Promise.all(replies);
      if (waits) await advance(1000);
    }
    await Promise.all(replies);
    await advance(1000);

    const states: Record<string, string> = {};
    for (const { name } of units)
      for await (const { key, state } of client.scan(name)) states[`${name} ${key}`] = shown(state);
    const letters = (await deadLetters()).map(({ event, key, payload, unit, code, message, attempts }) =>
      shown({ event, key, payload, unit, code, message, attempts }),
    );
    const publications = (await published(Items)).toSorted((a, b) => a.key.localeCompare(b.key));
    return { states, replies: await Promise.all(replies), letters: letters.sort(), publications, calls, constants };
  } finally {
    await close();
  }
}

const oneByOne = () => true;

test.each<[string, ...EditName[]]>([
  ['two references to one object', 'alias', 'changeLast'],
  ['an object that is also in collections', 'aliasInCollections', 'changeLast', 'readEntries'],
  ["an app's constant in a state", 'keepConstant', 'changeLast'],
  ['a frozen object in a state', 'keepFrozen', 'changeLast'],
  ['a state that cannot be stored until the next event mends it', 'spoil', 'mend'],
  ['-0, holes and undefined fields', 'negativeZero', 'undefinedField', 'unkeptParts', 'changeLast'],
])('%s: one batch gives what a batch for each event gives', async (_, ...names) => {
  const steps = [[], ...names.map((name) => [name])].map(
    (edits): Step => ({ event: 'first', key: 'a', edits, secondEdits: [], ending: 'plainly' }),
  );
  expect(await outcomeOf(steps, (index) => index === 0)).toEqual(await outcomeOf(steps, oneByOne));
});

/** The first value is the usual one, and the one that a counterexample shrinks to. */
const mostly = <const Value>(usual: Value, weight: number, ...others: Value[]) =>
  fc.constantFrom(...Array<Value>(weight).fill(usual), ...others);

test('any split of a sequence into batches gives the same states, replies, dead letters and calls', async () => {
  const someEdits = fc.array(mostly<EditName>('changeLast', 4, ...(Object.keys(edits) as EditName[])), {
    maxLength: 3,
  });
  const step = fc.record({
    event: mostly('first', 5, 'both', 'both', 'second', 'query'),
    key: mostly('a', 4, 'b'),
    edits: someEdits,
    secondEdits: someEdits,
    ending: mostly('plainly', 8, 'at once', 'later'),
    id: mostly<string | undefined>(undefined, 12, 'x', 'y', 'z'),
    repeats: mostly(false, 9, true),
    waits: mostly(false, 19, true),
    endsBatch: mostly(false, 4, true),
  });
  const property = fc.asyncProperty(fc.array(step, { maxLength: 30, size: 'max' }), async (steps) => {
    const expected = await outcomeOf(steps, oneByOne);
    expect(await outcomeOf(steps, (index) => steps[index]!.endsBatch)).toEqual(expected);
  });
  await fc.assert(property, { seed: 1, numRuns: 50 });
});
