import { manyAtOnce, oneByOne, type Run, timed } from '../harness/driver.ts';
import type { Servers } from '../harness/servers.ts';
import { type OpenShop, Orders } from './orders.ts';
import { restate } from './restate.ts';
import { slotmeshOf } from './slotmesh.ts';

export const shops: Readonly<Record<string, OpenShop>> = {
  slotmesh: slotmeshOf(3),
  'slotmesh-alone': slotmeshOf(1),
  restate,
};

export interface WorkflowOrder {
  readonly shop: string;
  readonly seconds: number;
  /** Runs kept in flight, in turn. */
  readonly widths: readonly number[];
}

/** As in the other workloads: V8 takes this long to finish compiling on two busy cores. */
const warmUpSeconds = 8;
const warmUpWidth = 256;
/** Opens a new width's connections, before it is timed. */
const rampSeconds = 0.5;

/** One system's trial. */
export async function runOrders(servers: Servers, order: WorkflowOrder): Promise<{ software: string; runs: Run[] }> {
  const shop = await shops[order.shop]!(servers);
  const orders = new Orders(shop);
  const place = (): Promise<void> => orders.place();
  await manyAtOnce(warmUpWidth, place)(warmUpSeconds);
  const runs: Run[] = [];
  for (const inFlight of order.widths) {
    const send = inFlight === 1 ? oneByOne(place) : manyAtOnce(inFlight, place);
    await send(rampSeconds);
    runs.push({ inFlight, ...(await timed(servers, () => send(order.seconds))) });
  }
  await orders.check();
  return { software: shop.software, runs };
}
