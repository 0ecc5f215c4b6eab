import { appendFileSync } from 'node:fs';
import pg from 'pg';
import { afterAll, beforeAll, describe, expect, test } from 'vitest';
import { postgresSink, runSink } from '../../src/connectors/index.ts';
import { background, Cluster, keptLog, lacks, postgresServer, range, type Server, setup, until } from './rig.ts';

describe.skipIf(lacks('postgres'))('a sink on PostgreSQL', () => {
  const cluster = new Cluster();
  let server: Server;
  beforeAll(async () => {
    [, server] = await Promise.all([cluster.found(['a', 'b', 'c'], setup), postgresServer()]);
  });
  afterAll(() => Promise.all([cluster.close(), server?.close()]));

  async function query(text) {
    const database = new pg.Client(server.url);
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
    const write = () => {
      const lines = range(written, written + 40).map(
        (value) => `${JSON.stringify({ key: `k${value % 20}`, value })}\n`,
      );
      appendFileSync(path, lines.join(''));
      written += lines.length;
    };
    write();
    const writer = setInterval(write, 20);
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
