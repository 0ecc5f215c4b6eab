// The cases of one interface, in turn on one cluster.
import { warmUpRuns } from '../harness/driver.ts';
import { counterKeys } from '../harness/load.ts';
import type { Servers } from '../harness/servers.ts';
import { type Failure, failureOf } from '../harness/trial.ts';
import { megabyte } from '../harness/usage.ts';
import { interfaces } from '../interfaces/index.ts';
import { foundSite } from '../interfaces/site.ts';
import type { Measured, Residue } from './case.ts';
import { cases } from './cases/index.ts';
import { sending } from './sending.ts';
import { type Setting, Stage } from './stage.ts';

export interface ColumnOrder {
  readonly through: string;
  readonly cases: readonly string[];
  readonly keys?: number | undefined;
  readonly seconds: number;
}

/** By case. */
export type Column = Record<string, Measured | Failure>;

/** Each case's own warm-up and timed run, as parts of a contender's timed run. There are over a hundred of them. */
const [warmUpShare, timedShare] = [0.5, 0.4];
const counterRowBytes = 25;
/**
 * Each of three nodes holds two thirds of the rows, so this fills under two thirds of the least memory for state, 160 MB. The rest
 * is for shelves' room to grow, and for what the next case leaves by the event, which is not known ahead.
 */
const residueBytesMax = 150 * megabyte;

/**
 * Warms a new cluster up as a contender is, and runs cases on it. Stops early, so that the rest get another cluster,
 * after a case has failed or once the rows left behind could make the next one spill.
 */
export async function runColumn(servers: Servers, order: ColumnOrder): Promise<Column> {
  const { keys = counterKeys, seconds } = order;
  const through = interfaces.find(({ name }) => name === order.through)!;
  const site = await foundSite(servers, { app: 'features', isEmbedded: through.isEmbedded });
  const setting = {
    servers,
    site,
    through,
    keys,
    warmUpSeconds: warmUpShare * seconds,
    timedSeconds: timedShare * seconds,
  };
  await warmUp(setting, warmUpRuns * seconds);

  let residueBytes = residueBytesOf(keys, 0);
  const column: Column = {};
  for (const each of cases.filter(({ name }) => order.cases.includes(name))) {
    const isCrowded = residueBytes + residueBytesOf(keys, keys, each.residue) > residueBytesMax;
    if (isCrowded && Object.keys(column).length > 0) break;
    try {
      const stage = new Stage(each.name, setting);
      const measured = await each.run(stage);
      site.gateway.hangUp();
      await stage.check();
      column[each.name] = measured;
      residueBytes += residueBytesOf(keys, stage.load.sent, each.residue);
      console.error(`  ${each.name}: ${Math.round(measured.perSecond)} a second`);
    } catch (thrown) {
      return { ...column, [each.name]: failureOf(thrown) };
    }
  }
  return column;
}

/** Sends the plain counter to a unit of its own. */
async function warmUp(setting: Setting, seconds: number): Promise<void> {
  const stage = new Stage('warm-up', setting);
  const send = await sending(stage);
  await send(seconds);
}

function residueBytesOf(
  keys: number,
  events: number,
  { bytesPerKey = counterRowBytes, bytesPerEvent = 0 }: Residue = {},
): number {
  return bytesPerKey * keys + bytesPerEvent * events;
}
