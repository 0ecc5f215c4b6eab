import { appendFileSync } from 'node:fs';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { postgresSink, runSink } from '../../src/connectors/index.ts';
import { background, Cluster, keptLog, range, setup, until } from './rig.ts';
import { certificates, lacks, pgbouncer, postgresServer, type Server } from './servers.ts';

describe.skipIf(lacks('postgres'))('a sink on PostgreSQL', () => {
  const cluster = new Cluster();
  let server: Server;
  beforeAll(async () => {
    [, server] = await Promise.all([cluster.found(['a', 'b', 'c'], setup), postgresServer()]);
    // Makes the sink's own tables, on which some tests grant rights.
    await write('first', []);
  });
  afterAll(() => Promise.all([cluster.close(), server?.close()]));

  async function query(text, url = server.url) {
    const database = new pg.Client(url);
    await database.connect();
    return (await database.query(text).finally(() => database.end())).rows;
  }

  async function say(key, values, brief = false) {
    await cluster.client.sendAll(
      await cluster.client.event('say'),
      values.map((value) => ({ key, value, brief })),
    );
    await cluster.client.settled();
  }

  function drain(table, options = {}) {
    const sink = postgresSink({ url: server.url, table });
    return runSink(cluster.client, sink, { name: table, topic: 'said', follow: false, log: keptLog(), ...options });
  }

  test('fields go to the columns of their names, and names and values stay text', async () => {
    const table = `x"; drop table t; -- %s $1`;
    const quoted = pg.escapeIdentifier(table);
    await query(`create table ${quoted} (id serial, key text, "a ""b" text, qty int default 7 check (qty > 0))`);
    const text = `'); drop table t; --`;
    await say(text, [{ 'a "b': text, qty: 1 }, { qty: -1 }, { qty: 'many' }, { 'a "b': '\0' }, { other: 1 }]);
    expect(await drain(table)).toEqual({ accepted: 2, rejected: 3, gaps: 0 });
    expect(await query(`select key, "a ""b" as a, qty from ${quoted} order by id`)).toEqual([
      { key: text, a: text, qty: 1 },
      { key: text, a: null, qty: 7 },
    ]);
    const rejects = await query('select publication from slotmesh_rejects');
    expect(rejects.map(({ publication }) => JSON.parse(publication).value)).toEqual([
      { qty: -1 },
      { qty: 'many' },
      { 'a "b': '\0' },
    ]);
    expect(await drain(table)).toEqual({ accepted: 0, rejected: 0, gaps: 0 });
    await expect(drain('other', { name: table })).rejects.toThrow('a name of its own');
  });

  /** Writes publications as one batch, without a cluster. Each has the key `k`, unless `keys` has one for it. */
  async function write(table, values, { keys = [], ...options } = {}) {
    const warnings = [];
    const sink = postgresSink({ url: server.url, table, ...options });
    const session = await sink.open({ name: table, topic: 'said', warn: (text) => warnings.push(text) });
    const publications = values.map((value, at) => ({ key: keys[at] ?? 'k', value }));
    const refusals = await session.write({ from: session.cursor, to: 'later', publications }).finally(session.close);
    return { causes: refusals.map(({ cause }) => cause), warnings };
  }
  const like = (...patterns) => patterns.map((pattern) => expect.stringMatching(pattern));

  test('a field fills the column that its name makes without quotes, and one with no column is told of', async () => {
    await query('create table cased (silentMs int, "userId" int, userid int)');
    const values = [{ silentMs: 1, userId: 2, userID: 3, extra: 1 }, { extra: 2 }, { silentMs: 1, SilentMs: 2 }];
    expect(await write('cased', values)).toEqual({
      causes: like(/no column named/, /differ only in case/),
      warnings: like(/leaves out the field "extra"/),
    });
    expect(await query('select * from cased')).toEqual([{ silentms: 1, userId: 2, userid: 3 }]);
  });

  test('bytes, NaN and infinities arrive as they are, at any depth, or the row is refused', async () => {
    await query(`create domain blob as bytea; create domain sure as int not null; create type part as (rawBytes blob);
      create table typed (b bytea, bs bytea[], p part, t text, f float8, fs real[], n numeric, j jsonb, i int,
        at timestamptz, s sure default 1)`);
    const bytes = Buffer.from([0, 255, 92]);
    const whole = { b: bytes, bs: [[new Uint8Array(bytes)]], p: { rawBytes: bytes }, t: bytes, n: 2n ** 70n };
    const numbers = { f: Number.NaN, fs: new Set([-Infinity]), j: { deep: [Infinity] } };
    const { causes } = await write('typed', [
      { ...whole, ...numbers },
      { i: Number.NaN },
      { at: new Date(Number.NaN) },
    ]);
    expect(causes).toEqual(like(/"NaN"/, /"Invalid Date"/));
    expect(await query('select b, bs, (p).rawBytes as p, t, f, fs, n, j from typed')).toEqual([
      {
        b: bytes,
        bs: [[bytes]],
        p: bytes,
        t: 'AP9c',
        n: `${2n ** 70n}`,
        ...numbers,
        fs: [-Infinity],
        j: { deep: ['Infinity'] },
      },
    ]);
  });

  test('whatever one row meets is its own fault, and the rest are written', async () => {
    await query(`create table picky (n int, state text, q tsquery, language regconfig);
      create function veto() returns trigger language plpgsql as $$ begin
        if new.state is not null then raise 'vetoed %', new.state using errcode = new.state; end if; return new; end $$;
      create trigger veto before insert on picky for each row execute function veto();
      alter table picky enable row level security; create policy small on picky with check (n < 10);
      create role clerk login password 'hunter2/x';
      grant all on picky, slotmesh_cursors, slotmesh_rejects to clerk`);
    const states = ['U0001', '42501', '28000', '53400'];
    const bad = [
      ...states.map((state) => ({ n: 1, state })),
      { n: 10 },
      { n: 1, q: 'a &' },
      { n: 1, language: 'elvish' },
    ];
    const url = server.url.replace('me:', 'clerk:');
    const { causes } = await write('picky', [{ n: 1 }, ...bad, { n: 2 }], { url });
    expect(causes).toEqual(like(...states, /row-level security/, /tsquery/, /elvish/));
    await expect(write('picky', [{ n: 3 }, { n: 1, state: '40001' }], { url })).rejects.toMatchObject({
      code: 'UNREACHABLE',
    });
    expect(await query('select n from picky')).toEqual([{ n: 1 }, { n: 2 }]);
  });

  test("text that the database's encoding lacks is rejected, and kept whole", async () => {
    await query("create database western encoding 'WIN1252' template template0");
    const url = server.url.replace(/postgres$/, 'western');
    expect((await write('notes', ['é', '🙂', 'z'], { url })).causes).toEqual(like(/WIN1252/));
    expect(await query('select value from notes order by id', url)).toEqual([{ value: 'é' }, { value: 'z' }]);
    expect(await query('select publication::json from slotmesh_rejects', url)).toEqual([
      { publication: { key: 'k', value: '🙂' } },
    ]);
  });

  test('what every row would meet ends the sink or is waited out, and rejects nothing', async () => {
    await query(`create table broken (n int); create table spent (id smallserial, n int); create table locked (n int);
      create function lost() returns trigger language plpgsql as $$ begin insert into nowhere values (1); end $$;
      create trigger lost before insert on broken for each row execute function lost();
      select setval('spent_id_seq', 32767); create role reader login password 'hunter2/x';
      grant select on locked to reader; grant all on slotmesh_cursors, slotmesh_rejects to reader;
      create view computed as select n + 1 as n from locked;
      create function fits(int) returns bool language plpgsql as 'begin return true; end';
      revoke all on function fits from public; create domain fitting as int check (fits(value));
      create table guarded (n fitting); grant insert on guarded to reader`);
    const setting = (name) => `${server.url}?options=${encodeURIComponent(`-c ${name}`)}`;
    for (const [table, url, code, words] of [
      ['broken', server.url, 'BAD_SETTING', 'nowhere'],
      ['spent', server.url, 'BAD_SETTING', 'maximum value'],
      ['locked', server.url.replace('me:', 'reader:'), 'BAD_SETTING', 'permission denied'],
      ['guarded', server.url.replace('me:', 'reader:'), 'BAD_SETTING', 'permission denied'],
      ['computed', server.url, 'BAD_SETTING', 'cannot insert'],
      ['locked', setting('default_transaction_read_only=on'), 'UNREACHABLE', 'read-only'],
    ]) {
      await expect(write(table, [{ n: 1 }, { n: 2 }], { url })).rejects.toMatchObject({
        code,
        message: expect.stringContaining(words),
      });
    }
    expect(await query("select * from slotmesh_rejects where sink in ('broken', 'spent', 'locked')")).toEqual([]);
  });

  test('with upsert, a row mirrors the last publication that it could take', async () => {
    await query(`create table states (id serial primary key, key text, siteId int, n int check (n > 0), note text,
      unique (key, siteId))`);
    const upsert = ['key', 'siteId'];
    await write('states', [{ siteId: 1, n: 1, note: 'old' }], { upsert });
    const values = [{ siteId: 1, n: 2 }, { siteId: '1', n: 3 }, { siteId: 2, n: 4 }, { siteId: 1, n: -1 }, { n: 5 }];
    expect((await write('states', values, { upsert })).causes).toEqual(
      like(/check/, /no value for the column "siteid"/),
    );
    expect(await query('select id = 1 as first, siteid, n, note from states order by id')).toEqual([
      { first: true, siteid: 1, n: 3, note: null },
      { first: false, siteid: 2, n: 4, note: null },
    ]);
    await write('latest', [1, 2, 3], { upsert: ['key'], keys: ['a', 'b', 'a'] });
    expect(await query('select * from latest order by key')).toEqual([
      { key: 'a', value: 3 },
      { key: 'b', value: 2 },
    ]);
    await expect(write('states', [], { upsert: ['n'] })).rejects.toThrow(
      'create unique index on "public"."states" ("n")',
    );
    await expect(write('states', [], { upsert: ['m'] })).rejects.toThrow('no column "m"');
    await expect(write('absent', [], { upsert: ['n'] })).rejects.toThrow('there is no table');
  });

  test("an upsert leaves alone the columns that its sink has never filled, which are the table's own", async () => {
    await query(
      'create table devices (key text primary key, n int check (n > 0), site text, owner text, since serial)',
    );
    await query(
      "alter table devices add token uuid default gen_random_uuid(); insert into devices values ('k', 1, 'a', 'me')",
    );
    const [before] = await query('select * from devices');
    await write(
      'devices',
      [
        { n: 2, site: 'b' },
        { n: -1, owner: 'refused' },
      ],
      { upsert: ['key'] },
    );
    await write('devices', [{ n: 3 }], { upsert: ['key'] });
    expect(await query('select * from devices')).toEqual([{ ...before, n: 3, site: null }]);
  });

  test('a role that may not name the type of a column fills it all the same', async () => {
    await query(`create schema hidden; create type hidden.mood as enum ('calm'); create table moods (mood hidden.mood);
      create role guest login password 'hunter2/x'; grant all on moods, slotmesh_cursors, slotmesh_rejects to guest`);
    const url = server.url.replace('me:', 'guest:');
    expect((await write('moods', [{ mood: 'calm' }, { mood: 'wild' }], { url })).causes).toEqual(like(/wild/));
    expect(await query('select * from moods')).toEqual([{ mood: 'calm' }]);
  });

  const refusal = (url) => write('refused', [], { url }).catch(({ code, message }) => `${code} ${message}`);

  test('TLS checks the server, and a login that cannot work ends the sink', async () => {
    const { tlsCa, tlsCert, tlsKey } = certificates();
    await query('create role certified superuser login');
    const certified = server.url.replace(/me:.*@/, 'certified@');
    await write('secure', [1], { url: `${certified}?sslrootcert=${tlsCa}&sslcert=${tlsCert}&sslkey=${tlsKey}` });
    expect(await query('select value from secure')).toEqual([{ value: 1 }]);
    const urls = [
      `${certified}?sslrootcert=${tlsCa}`,
      `${server.url}?sslmode=verify-full`,
      `${server.url}?sslrootcert=${tlsCa}.missing`,
      server.url.replace(/:hunter.*@/, '@'),
      server.url.replace('hunter2', 'hunter3'),
      `${server.url}2`,
    ];
    const causes = [
      'client certificate',
      'self-signed.*sslrootcert',
      'ENOENT',
      'PGPASSWORD',
      'authentication',
      'postgres2',
    ];
    expect(await Promise.all(urls.map(refusal))).toEqual(like(...causes.map((cause) => `^BAD_SETTING .*${cause}`)));
  });

  test.skipIf(lacks('pgbouncer'))('it writes through PgBouncer, whose refusals end the sink', async () => {
    const pooler = await pgbouncer(server);
    cluster.onClose(() => pooler.close());
    expect((await write('pooled', [1, '\0', 2], { url: pooler.url })).causes).toHaveLength(1);
    expect(await query('select value from pooled order by id')).toEqual([{ value: 1 }, { value: 2 }]);
    const urls = [pooler.url.replace('hunter2', 'hunter3'), `${pooler.url}2`, `${pooler.url}?sslmode=verify-full`];
    expect(await Promise.all(urls.map(refusal))).toEqual(
      like(/^BAD_SETTING .*authentication failed/, /^BAD_SETTING .*no such database/, /^BAD_SETTING .*sslmode/),
    );
  });

  test('copies that run at once write each publication once, in order', async () => {
    await say('twice', range(0, 2500));
    await Promise.all([drain('twice'), drain('twice'), drain('twice')]);
    const rows = await query(`select value from twice where key = 'twice' order by id`);
    expect(rows.map(({ value }) => value)).toEqual(range(0, 2500));
  });

  test('publications that expired unwritten stop the sink, until it is told to go on', async () => {
    const sink = await postgresSink({ url: server.url, table: 'brief' }).open({ name: 'brief', topic: 'brief' });
    const subscription = cluster.client.subscribe('brief');
    const first = subscription.next();
    await say('brief', [1], true);
    await sink.write({ from: undefined, to: (await first).value.cursor, publications: [] });
    await Promise.all([sink.close(), subscription.return()]);
    await say('brief', [2], true);
    await until(
      'expiry',
      async () => (await cluster.client.subscribe('brief', { from: 'start', follow: false }).next()).done,
    );
    await expect(drain('brief', { topic: 'brief' })).rejects.toThrow('--skip-expired');
    expect(await drain('brief', { topic: 'brief', skipExpired: true })).toMatchObject({ gaps: 1 });
  });

  test('from a file to a table, nothing is lost or repeated when connectors, nodes and the database are killed', async () => {
    const path = `${cluster.folder}/said.ndjson`;
    let written = 0;
    const append = () => {
      const lines = range(written, written + 40).map(
        (value) => `${JSON.stringify({ key: `k${value % 20}`, value })}\n`,
      );
      appendFileSync(path, lines.join(''));
      written += lines.length;
    };
    append();
    const writer = setInterval(append, 20);
    cluster.onClose(() => clearInterval(writer));
    const start = () => [
      background(cluster, 'source', 'file', path, '--name', 'said', '--event', 'say'),
      background(cluster, 'sink', 'postgres', 'whole', '--name', 'whole', '--topic', 'said', '--url', server.url),
    ];
    const count = async () => Number((await query(`select count(*) from whole where key like 'k%'`))[0].count);
    const catchesUp = (target = written) => until(`${target} rows`, async () => (await count()) >= target);

    const first = start();
    await catchesUp();
    await Promise.all(first.map((connector) => connector.kill()));
    const second = start();
    await catchesUp();
    const owner = cluster.node((await cluster.client.where('said')).owner);
    await Promise.all([owner.kill(), server.crash()]);
    await until('the sink to notice', () => second[1].stderr.includes('is held up'));
    await server.start();
    await catchesUp();
    clearInterval(writer);
    await catchesUp();

    expect(await Promise.all(second.map((connector) => connector.kill('SIGTERM')))).toEqual([0, 0]);
    const rows = await query(`select value from whole where key like 'k%' order by substr(key, 2)::int, id`);
    expect(rows.map(({ value }) => value)).toEqual(range(0, written).sort((one, other) => (one % 20) - (other % 20)));
    expect(second[1].stderr).not.toContain('hunter2');
  });
});
