// Cases that read. For `scan` and `snapshot` an event is a row.
import { manyAtOnce } from '../../harness/driver.ts';
import { checkTotals, picker } from '../../harness/load.ts';
import type { Case, Measured } from '../case.ts';
import type { Stage } from '../stage.ts';

async function readKeys(stage: Stage, totalOf: (key: string) => Promise<unknown>): Promise<Measured> {
  await stage.fill();
  const { keys } = stage.load;
  const pick = picker();
  const read = async (): Promise<void> => {
    const total = await totalOf(keys[pick(keys.length)]!);
    if (total !== 1) throw new Error(`read a total of ${total}, not 1`);
  };
  return stage.measure(manyAtOnce(stage.through.inFlight, read));
}

/** Reads everything again and again. The last reading is checked, and its rows counted, once the clock has stopped. */
async function readAll<Reading>(
  stage: Stage,
  read: () => Promise<Reading>,
  checkedRowsOf: (reading: Reading) => Promise<number>,
): Promise<Measured> {
  await stage.fill();
  let last!: Reading;
  const { perSecond, cpuMicros } = await stage.measure(
    manyAtOnce(1, async () => {
      last = await read();
    }),
  );
  const rows = await checkedRowsOf(last);
  return { perSecond: perSecond * rows, cpuMicros: cpuMicros / rows };
}

/** Of the whole cluster, so also of what earlier cases left. */
const snapshot: Case = {
  name: 'snapshot',
  fits: (through) => 'snapshot' in through,
  run: (stage) =>
    readAll(
      stage,
      () => stage.through.snapshot!(stage.site),
      async (countRows) => {
        const rows = await countRows();
        if (rows < stage.load.keys.length) throw new Error(`the snapshot has only ${rows} rows`);
        return rows;
      },
    ),
};

const scan: Case = {
  name: 'scan',
  fits: (through) => 'scan' in through,
  run: (stage) =>
    readAll(
      stage,
      () => stage.through.scan!(stage.site, stage.name),
      async (totals) => {
        checkTotals(totals, stage.load.expected());
        return totals.length;
      },
    ),
};

const query: Case = {
  name: 'query',
  fits: (through) => 'request' in through,
  run: (stage) => readKeys(stage, (key) => stage.through.request!(stage.site, stage.site.mesh.app.Ask, { key })),
};

const get: Case = {
  name: 'get',
  fits: (through) => 'get' in through,
  run: (stage) =>
    readKeys(
      stage,
      async (key) => ((await stage.through.get!(stage.site, stage.name, key)) as { total: number }).total,
    ),
};

export const readCases: readonly Case[] = [snapshot, scan, query, get];
