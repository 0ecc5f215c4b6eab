import { expect, test } from 'vitest';
import { noteOptions, unknownOptionsOf } from '../../src/app/options.ts';
import {
  counter,
  dedupe,
  defineApp,
  event,
  join,
  rateLimiter,
  schedule,
  topic,
  topK,
  unit,
  window,
  workflow,
} from '../../src/index.ts';
import { testApp } from '../../src/testing/index.ts';

type Hit = { path: string; n: number };
const Hit = event<Hit>('hit', { key: 'path' }).returns<never>();
const Other = event<Hit>('other', { key: 'path' });
const state = () => ({ n: 0 });
/** As plain JavaScript, or options that are built elsewhere, would get past the compiler. */
const untyped = (options: object): never => options as never;

test('each declaration names an unknown option, and the nearest known one', () => {
  const units = [
    unit('u', untyped({ timeout: 5, atempts: 2 })).on(event('e', untyped({ keys: 'a' })).returns<number>(), () => {}),
    window('w', untyped({ size: 10, state, timezone: 'UTC' })).on(Hit, () => {}),
    join('j', untyped({ left: Hit, right: Other, withinMs: 1, latenessMs: 1 })),
    counter('c', Hit, untyped({ idle: 1 })),
    topK('k', Hit, untyped({ item: 'path', score: 'n', K: 3 })),
    dedupe('d', Hit, untyped({ to: Other, within: undefined })),
    rateLimiter('r', Hit, untyped({ limit: 1, perMs: 1, costs: 'n' })),
    unit('o').on(Other, () => {}, untyped({ concurency: 1 })),
    window('v', { size: 1, state }).on(...([Hit, () => {}, { attempts: 2 }] as never as [never, never])),
    workflow('f', event('place', { key: 'id' }), () => {}, untyped({ waitFor: [] })),
  ];
  const app = defineApp(untyped({ units, topics: [topic('t', untyped({ retainMs: 1 }))], unit: [] }));
  expect(unknownOptionsOf(app)).toEqual([
    'defineApp has no option "unit"; did you mean "units"?',
    'unit "u" has no option "timeout"; did you mean "timeoutMs"?',
    'unit "u" has no option "atempts"; did you mean "attempts"?',
    'window "w" has no option "timezone"; did you mean "timeZone"?',
    'join "j" has no option "latenessMs"; did you mean "lateness"?',
    'counter "c" has no option "idle"; did you mean "idleMs"?',
    'top-k "k" has no option "K"; did you mean "k"?',
    'dedupe "d" has no option "within"; did you mean "withinMs"?',
    'rate limiter "r" has no option "costs"; did you mean "cost"?',
    'unit "o" on "other" has no option "concurency"; did you mean "concurrency"?',
    '.on of window "v" has no option "attempts"; it takes none.',
    'workflow "f" has no option "waitFor"; did you mean "waitsFor"?',
    'event "e" has no option "keys"; did you mean "key"?',
    'topic "t" has no option "retainMs"; did you mean "retain"?',
  ]);
  expect(() => unit('u', untyped({ backoff: { first: 1 } }))).toThrow('did you mean "firstMs"?');
  expect(() => schedule('s', untyped({ cron: '* * * * *', timezone: 'UTC' }), Other, untyped({}))).toThrow(
    '"timeZone"?',
  );
});

test('the test kit refuses an unknown option, at the start and in a deploy', async () => {
  const misspelt = defineApp({ units: [counter('c', Hit, untyped({ idle: 1 }))] });
  const refusal = { code: 'BAD_APP', message: expect.stringContaining('did you mean "idleMs"?') };
  await expect(testApp(misspelt, { holdWindows: true })).rejects.toMatchObject(refusal);
  const { deploy, close } = await testApp(defineApp({ units: [counter('c', Hit)] }));
  await expect(deploy(misspelt)).rejects.toMatchObject(refusal);
  await close();
});

test('the known options must be those of the type', () => {
  const options: { first?: number; second?: number } = { second: 1 };
  // @ts-expect-error: `second` is left out
  const app = noteOptions(defineApp({ units: [] }), 'it', options, { first: true });
  expect(unknownOptionsOf(app)).toHaveLength(1);
});

test("a call's unknown option is refused, so that a misspelt id cannot let a retry count twice", async () => {
  const hits = unit('hits', { state }).on(Other, (_, ctx) => void ctx.state.n++);
  await using app = await testApp(defineApp({ units: [hits] }));
  const [{ client }, hit, misspelt] = [app, { path: 'a', n: 1 }, untyped({ Id: 'k' })];
  const calls = [
    client.send(Other, hit, misspelt),
    client.request(Other, hit, misspelt),
    client.replies(Other, hit, misspelt).next(),
    client.sendAll(Other, [hit], misspelt),
    client.admin.set(hits, 'a', { n: 5 }, misspelt),
  ];
  const message = expect.stringContaining('has no option "Id"; did you mean "id"?');
  for (const error of await Promise.all(calls.map((call) => call.catch((it) => it))))
    expect(error).toMatchObject({ code: 'BAD_INPUT', outcome: 'not-applied', message });
  expect(await client.get(hits, 'a')).toBeUndefined();
});
