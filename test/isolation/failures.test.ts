// A failing handler leaves a trace: in the log, in its dead letter and in its caller's error.
import { readFileSync } from 'node:fs';
import { inspect } from 'node:util';
import { event, unit } from 'slotmesh';
import { describe, expect, test } from 'vitest';
import { failure, hour, start } from '../app/rig.ts';
import { freeAddress, inProject, workplace } from '../cli/rig.ts';
import app, { Charge } from './programs/failing-app.ts';

const source = readFileSync(inProject('test/isolation/programs/failing-app.ts'), 'utf8');
const throwLine = source.split('\n').findIndex((line) => line.includes('throw new')) + 1;
const throwPlace = `failing-app.ts:${throwLine}:`;
const causes = /fetch failed.*the socket was closed.*nobody listens \(ECONNREFUSED\)/s;

/** The app, and its warnings and errors as a node would write them. */
async function logging() {
  const lines: Record<string, unknown>[] = [];
  const write = (fields: object, msg: string): void => void lines.push(JSON.parse(JSON.stringify({ ...fields, msg })));
  return { lines, ...(await start(app, { log: { debug() {}, info() {}, warn: write, error: write } })) };
}

describe.each([
  ['throws', false],
  ['rejects', true],
])('when a handler %s', (_, isAsync) => {
  test("the log has its unit, event and key, a stack in the app's file, and the causes", async () => {
    const { client, lines } = await logging();
    await failure(client.request(Charge, { key: 'ann', isAsync }));
    expect(lines).toMatchObject([{ unit: 'billing', event: 'charge', key: 'ann' }]);
    expect(JSON.stringify(lines)).toContain(throwPlace);
    expect(JSON.stringify(lines)).toMatch(causes);
  });

  test('the dead letter has the causes in its message, and a stack', async () => {
    const { client, deadLetters } = await logging();
    await client.send(Charge, { key: 'ann', isAsync });
    const [letter] = await deadLetters();
    expect(letter!.message).toMatch(causes);
    expect(letter!.message).not.toContain('failing-app');
    expect(letter!.stack).toContain(throwPlace);
    expect(letter!.stack).toMatch(causes);
  });

  test("the caller's error has the causes, and nothing of the node's stack", async () => {
    const { client } = await logging();
    const error = await failure(client.request(Charge, { key: 'ann', isAsync }));
    expect(error).toMatchObject({ code: 'HANDLER_FAILED', message: expect.stringMatching(causes) });
    expect(inspect(error, { depth: null })).not.toMatch(/failing-app|callTheBank/);
  });
});

test('1,001 failures give a few lines, which tell how many were left out', async () => {
  const { client, advance, deadLetters, lines } = await logging();
  const failures = 1001;
  await client.sendAll(
    Charge,
    Array.from({ length: failures }, (_, index) => ({ key: `customer${index}` })),
  );
  expect(await deadLetters()).toHaveLength(failures);
  await advance(hour);

  expect(lines.length, 'the lines').toBeGreaterThan(0);
  expect(lines.length, 'the lines').toBeLessThanOrEqual(20);
  const told = lines.flatMap(({ msg, ...fields }) => [
    ...Object.values(fields).filter((value) => typeof value === 'number'),
    ...(
      String(msg)
        .replaceAll(',', '')
        .match(/\b\d+\b/g) ?? []
    ).map(Number),
  ]);
  const isTheRest = (count: number): boolean => count < failures && count + lines.length >= failures;
  expect(told.filter(isTheRest), `the number left out, in ${inspect(lines.at(-1))}`).not.toEqual([]);
});

test.each([
  [
    'an AggregateError, which is what a name with two addresses gives',
    () =>
      new TypeError('fetch failed', { cause: new AggregateError([new Error('refused by v6'), new Error('by v4')]) }),
    /fetch failed.*refused by v6/s,
  ],
  ['a text', () => new Error('declined', { cause: 'no funds' }), /declined.*no funds/s],
  [
    'a circle',
    () => {
      const inner = new Error('inner');
      inner.cause = new Error('outer', { cause: inner });
      return inner.cause;
    },
    /outer.*inner/s,
  ],
])('a cause is told when it is %s', async (_, errorOf, told) => {
  const Fail = event<object>('fail').returns<string>();
  const { client } = await start([unit('failing').on(Fail, () => Promise.reject(errorOf()))]);
  expect((await failure(client.request(Fail, {}))).message).toMatch(told);
});

describe('a real process', () => {
  const { start, slotmesh, write } = workplace();
  const file = write('failing-app.ts', source);

  test.concurrent.for([
    ['node', '--data', 'data'],
    ['dev', '--http', '127.0.0.1:0'],
  ])("slotmesh %s logs a failure with the app's own file and line", async ([command, ...flags], { expect }) => {
    const address = await freeAddress();
    const node = start([command!, file, '--listen', address, '--slots', 4, ...flags]);
    await node.says(/is the keeper|is running/);
    const refused = await slotmesh(['request', 'charge', '{"key":"ann"}', '--cluster', address]);
    expect(refused.stderr).toContain('fetch failed');
    process.kill(-node.child.pid!, 'SIGINT');
    const { stderr } = await node.done;
    expect(stderr).toContain(throwPlace);
    expect(stderr).toMatch(causes);
  });
});
