// Cases that read. For `scan` and `snapshot` an event is a row.
import type { Send } from '../harness/driver.ts';
import { picker } from '../harness/load.ts';
import type { Case, Stage } from './stage.ts';

function reading(totalOf: (stage: Stage, key: string) => Promise<number | undefined>): Case {
  return async (stage) => {
    await stage.fill();
    const { keys } = stage.load;
    const pick = picker();
    return stage.closedLoop(async () => {
      const total = await totalOf(stage, keys[pick(keys.length)]!);
      if (total !== 1) throw new Error(`read a total of ${total}, not 1`);
    });
  };
}

function repeated(readAll: () => Promise<number>): Send {
  return async (seconds) => {
    let calls = 0;
    for (const endMs = performance.now() + seconds * 1000; performance.now() < endMs; ) calls += await readAll();
    return { calls };
  };
}

export const readCases: Record<string, Case> = {
  async scan(stage) {
    await stage.fill();
    return stage.measure(repeated(async () => (await stage.mesh.totals(stage)).length));
  },

  /** Of the whole cluster, so also of what earlier cases left. */
  async snapshot(stage) {
    await stage.fill();
    const take = async (): Promise<number> => {
      let rows = 0;
      for await (const part of stage.client.admin.snapshot()) if (part.kind === 'slot') rows += part.rows.length;
      if (rows < stage.load.keys.length) throw new Error(`the snapshot has only ${rows} rows`);
      return rows;
    };
    return stage.measure(repeated(take));
  },

  query: reading(({ client, mesh }, key) => client.request(mesh.app.Ask, { key })),
  get: reading(async ({ client, name }, key) => (await client.get<{ total: number }>(name, key))?.total),
};
