// What the web client must do in every runtime. Each runs this same file, so it uses only what they all have.
import { assert } from 'chai';
import { connect, SlotmeshError } from 'slotmesh/web';
import type { Visitor } from './visitor.ts';

const upTo = (count: number) => Array.from({ length: count }, (_, index) => index + 1);

async function take(stream, count = Number.POSITIVE_INFINITY) {
  const items = [];
  for await (const item of stream) if (items.push(item) === count) break;
  return items;
}

/** Leaves the stream open. */
async function first(stream, holds) {
  for (;;) {
    const { value, done } = await stream.next();
    assert.isFalse(done, 'the stream has ended');
    if (holds(value)) return value;
  }
}

async function fails(call: Promise<unknown>, code: string, more: { outcome?: string; message?: RegExp } = {}) {
  const error = await call.then(
    () => assert.fail(`expected ${code}, but it succeeded`),
    (thrown) => thrown,
  );
  assert.instanceOf(error, SlotmeshError);
  assert.equal(error.code, code, error.message);
  if (more.outcome) assert.equal(error.outcome, more.outcome);
  if (more.message) assert.match(error.message, more.message);
  return error;
}

export const cases: Record<string, (visitor: Visitor) => Promise<void>> = {
  async 'send, request and get work, in the order made and as the subject'({ open, room, subject }) {
    const web = await open();
    assert.deepEqual([web.state, web.subject, await web.get('room', room)], ['connected', subject, undefined]);
    const calls = [web.send('say', { room, value: 'a' }), web.request('say', { room, value: 'b' })];
    assert.deepEqual(await Promise.all(calls), [undefined, 2]);
    assert.deepEqual(await web.get('room', room), { lines: ['a', 'b'], seats: new Map() });
    assert.equal((await web.request('describe', { room, subject: 'another' })).subject, subject);
  },

  async 'values reach the handler as they are, and come back so in replies, states and publications'({ open, room }) {
    const web = await open();
    const descriptions = new Map<unknown, string>([
      [new Date(1e12), '2001-09-09T01:46:40.000Z'],
      [new Map([[1, new Set(['a'])]]), "Map(1) { 1 => Set(1) { 'a' } }"],
      [-(2n ** 70n), '-1180591620717411303424n'],
      [new Uint8Array([9, 0, 255, 9]).subarray(1, 3), 'Uint8Array(2) [ 0, 255 ]'],
      [{ gap: undefined, list: [undefined, null] }, '{ gap: undefined, list: [ undefined, null ] }'],
      [undefined, 'undefined'],
      [[Number.NaN, Number.NEGATIVE_INFINITY, 0.1], '[ NaN, -Infinity, 0.1 ]'],
      ['привет 世界 مرحبا 🎲 </script>', "'привет 世界 مرحبا 🎲 </script>'"],
    ]);
    const values = [...descriptions.keys()];
    for (const [value, seen] of descriptions)
      assert.deepInclude(await web.request('describe', { room, value }), { value, seen });
    const key = `${room}-комната-🎲`;
    const published = take(web.subscribe('lines', { key }), values.length);
    await Promise.all(values.map((value) => web.send('say', { room: key, value })));
    assert.deepEqual((await web.get('room', key)).lines, values);
    assert.deepEqual(
      (await published).map((it) => [it.key, it.value]),
      values.map((value) => [key, value]),
    );
    // Longer than one read of a socket, so that a character lies across two.
    const long = '世🎲'.repeat(20_000);
    assert.isTrue((await web.request('describe', { room, value: long })).value === long);
  },

  async 'a failure has its code and outcome, and no stack'({ open, room }) {
    const web = await open();
    const notApplied = { outcome: 'not-applied' };
    await fails(web.send('say', { room: 1 }), 'INVALID_EVENT', { ...notApplied, message: /"room"/ });
    await fails(web.send('say', { room, value: () => {} }), 'INVALID_VALUE', notApplied);
    await fails(web.send('say', { room, value: 'é'.repeat(140_000) }), 'TOO_LARGE', notApplied);
    await fails(web.send('say', { room, value: 1 }, { signal: AbortSignal.abort() }), 'ABORTED', notApplied);
    assert.isUndefined(await web.get('room', room));
    await fails(web.request('seat', { room, name: 'a', seat: 1 }), 'NO_REPLY', { outcome: 'applied' });
    const { message } = await fails(web.request('fail', { room }), 'HANDLER_FAILED', { message: /no luck/ });
    assert.notMatch(message, /\n|app\.[jt]s/);
    await fails(web.request('slow', { room, ms: 5000 }, { timeoutMs: 50 }), 'TIMEOUT', { outcome: 'unknown' });
  },

  async 'a call with an id is applied once, also by a new client, and the id is its subject’s own'(visitor) {
    const { open, grant, room, subject } = visitor;
    const say = (web, value) => web.request('say', { room, value }, { id: 'move' });
    const [web, reloaded] = [await open(), await open()];
    assert.deepEqual([await say(web, 'a'), await say(reloaded, 'a')], [1, 1]);
    await fails(say(web, 'b'), 'ID_REUSED', { outcome: 'not-applied' });
    assert.equal(await say(await open({ token: await grant({ subject: `${subject}-other` }) }), 'a'), 2);
  },

  async 'a subscription starts at the start, now or at a cursor, which another client may use'({ open, room }) {
    const web = await open();
    await Promise.all(upTo(3).map((value) => web.send('say', { room, value })));
    // A publication may reach its topic after its call has been answered, so this waits until they are there.
    await take(web.subscribe('lines', { key: room, from: 'start' }), 3);
    const fromNow = take(web.subscribe('lines', { key: room }), 1);
    await Promise.all([web.send('say', { room, value: 4 }), fromNow]);
    const all = await take(web.subscribe('lines', { key: room, from: 'start', follow: false }));
    const rest = await take((await open()).subscribe('lines', { key: room, from: all[1].cursor, follow: false }));
    const values = [all, rest, await fromNow].map((items) => items.map(({ value }) => value));
    assert.deepEqual(values, [[1, 2, 3, 4], [3, 4], [4]]);
    await fails(take(web.subscribe('lines', { key: room, from: 'no cursor' })), 'BAD_INPUT');
  },

  async 'a watch follows a list and a map, until its signal aborts'({ open, room }) {
    const [web, stopping] = [await open(), new AbortController()];
    const states = web.watch('room', room, { signal: stopping.signal });
    assert.deepEqual(await states.next(), { done: false, value: undefined });
    const steps = [
      ['seat', { name: 'a', seat: 1 }, [], { a: 1 }],
      ['seat', { name: 'b', seat: 2 }, [], { a: 1, b: 2 }],
      ['say', { value: new Date(0) }, [new Date(0)], { a: 1, b: 2 }],
      ['seat', { name: 'a' }, [new Date(0)], { b: 2 }],
    ];
    for (const [event, fields, lines, seats] of steps) {
      await web.send(event, { room, ...fields });
      assert.deepEqual((await states.next()).value, { lines, seats: new Map(Object.entries(seats)) });
    }
    stopping.abort();
    await fails(states.next(), 'ABORTED');
  },

  async 'close ends the streams, finishes the calls and sends the leaves that were not taken back'({ open, room }) {
    const [web, other] = [await open(), await open()];
    const states = take(web.watch('room', room));
    const takeBack = await web.onLeave('say', { room, value: 'taken back' });
    await web.onLeave('say', { room, value: 'left' });
    await takeBack();
    const last = web.request('say', { room, value: 'last' });
    await Promise.all([web.close(), states]);
    assert.deepEqual([await last, web.state], [1, 'closed']);
    await fails(web.send('say', { room, value: 'late' }), 'CLOSED', { outcome: 'not-applied' });
    const { lines } = await first(other.watch('room', room), (state) => state.lines.includes('left'));
    assert.deepEqual(lines, ['last', 'left']);
  },

  async 'a client that cannot return has its leave sent, and hears of it once it can'({ open, proxy, room }) {
    const { url, setBlocked } = await proxy({});
    const [web, other] = [await open({ url }), await open()];
    const sent = new Promise((onSent, reject) => web.onLeave('say', { room, value: 'left' }, { onSent }).catch(reject));
    await web.request('say', { room, value: 'here' });
    await setBlocked(true);
    await first(other.watch('room', room), ({ lines }) => lines.includes('left'));
    assert.equal(web.state, 'reconnecting');
    await setBlocked(false);
    await sent;
    assert.deepEqual((await web.get('room', room)).lines, ['here', 'left']);
  },

  async 'connections that drop amid calls and publications lose, repeat and reorder nothing'({ open, proxy, room }) {
    const cuts = [{ toPage: 2000 }, { toNode: 3000 }, { toPage: 3000 }, { toPage: 2000 }];
    const web = await open(await proxy({ cuts }));
    const states = [];
    web.onState((state) => states.push(state));
    const values = upTo(200);
    const published = take(web.subscribe('lines', { key: room }), values.length + 1);
    const watched = first(web.watch('room', room), (state) => state?.lines.includes('end'));
    const replies = [];
    for (const value of values) {
      replies.push(web.request('say', { room, value }));
      // Twenty or more are under way at any time.
      if (value % 20 === 0) await replies[value - 21];
    }
    assert.deepEqual(await Promise.all(replies), values);
    await web.send('say', { room, value: 'end' });
    assert.deepEqual(
      (await published).map(({ value }) => value),
      [...values, 'end'],
    );
    assert.deepEqual((await watched).lines, [...values, 'end']);
    assert.deepEqual(
      states,
      cuts.flatMap(() => ['reconnecting', 'connected']),
    );
  },

  async 'calls and a subscription go on past the end of the first token'({ open, grant, room }) {
    const short = await grant({ expiresInMs: 2000 });
    const tokens = [short];
    const web = await open({ token: () => tokens.pop() ?? grant() });
    const lines = web.subscribe('lines', { key: room });
    await web.send('say', { room, value: 'before' });
    const outlast = async () => take((await open({ token: short })).subscribe('lines', { key: room }));
    await fails(outlast(), 'UNAUTHORIZED', { message: /expired/ });
    assert.equal(await web.request('say', { room, value: 'after' }), 2);
    assert.deepEqual(
      (await take(lines, 2)).map(({ value }) => value),
      ['before', 'after'],
    );
  },

  async 'a missing, expired or altered token is refused with its cause'({ open, grant }) {
    const [good, expired] = [await grant(), await grant({ expiresInMs: 1 })];
    const at = good.length >> 1;
    const altered = good.slice(0, at) + (good[at] === 'A' ? 'B' : 'A') + good.slice(at + 1);
    await fails(open({ token: undefined }), 'UNAUTHORIZED', { message: /missing/ });
    for (const token of [altered, 'no-token'])
      await fails(open({ token }), 'UNAUTHORIZED', { message: /malformed or altered/ });
    await fails(open({ token: expired }), 'UNAUTHORIZED', { message: /expired/ });
  },

  async 'a revoked token ends its connection, and opens no other'({ open, grant, revoke, room }) {
    const token = await grant();
    const web = await open({ token });
    const ended = fails(take(web.watch('room', room)), 'UNAUTHORIZED', { message: /revoked/ });
    await Promise.all([revoke(), ended]);
    assert.equal(web.state, 'closed');
    await fails(open({ token }), 'UNAUTHORIZED', { message: /revoked/ });
  },

  async 'a foreign origin is refused, and a node that names none lets in only what is no page'(visitor) {
    const { open, proxy, nodeWithoutOrigin: url } = visitor;
    const foreign = await proxy({ origin: 'https://elsewhere.example' });
    await fails(open(foreign), 'FORBIDDEN', { message: /origin "https:\/\/elsewhere.example"/ });
    if ('document' in globalThis) await fails(open({ url }), 'FORBIDDEN', { message: /--http-origin/ });
    else assert.equal((await open({ url })).state, 'connected');
  },

  async 'a key outside the grant is forbidden to every call, alike whether it exists or not'({ open, grant, room }) {
    const [own, used, unused] = ['own', 'used', 'none'].map((name) => `${room}-${name}`);
    const owner = await open();
    await owner.send('say', { room: used, value: 'secret' });
    const web = await open({ token: await grant({ keyPrefix: own }) });
    const refusalsOf = async (key: string) => {
      const calls = [
        ...['send', 'request', 'onLeave'].map((call) => web[call]('say', { room: key, value: 1 })),
        web.get('room', key),
        take(web.watch('room', key)),
        take(web.subscribe('lines', { key })),
        take(web.subscribe('lines')),
      ];
      const errors = await Promise.all(calls.map((call) => fails(call, 'FORBIDDEN', { outcome: 'not-applied' })));
      return errors.map(({ message }) => message.replace(key, 'KEY'));
    };
    assert.deepEqual(await refusalsOf(used), await refusalsOf(unused));
    assert.deepEqual((await owner.get('room', used)).lines, ['secret']);
    // The schema puts this one inside the grant.
    assert.equal(await web.request('say', { room: own.toUpperCase(), value: 1 }), 1);
  },

  async 'a malformed message ends the connection with its cause'({ open, room }) {
    for (const [garble, message] of [
      [(text) => text.slice(0, -1), /not JSON/],
      [(text) => text.replace('"get"', '"steal"'), /no known kind/],
      [(text) => text.replace('"room"', '7'), /"get" has the wrong fields/],
    ]) {
      class Garbling extends WebSocket {
        override send(text: string) {
          super.send(text.includes('"get"') ? garble(text) : text);
        }
      }
      const web = await open({ WebSocket: Garbling });
      await fails(web.get('room', room), 'BAD_FRAME', { message });
    }
  },

  async 'connect rejects a URL that is none, and one where no node lets it in'({ open, proxy }) {
    await fails(connect('127.0.0.1:8400', { token: 'any' }), 'BAD_SETTING');
    const { url, setBlocked } = await proxy({});
    await setBlocked(true);
    await fails(open({ url }), 'UNREACHABLE', { outcome: 'not-applied' });
  },
};
