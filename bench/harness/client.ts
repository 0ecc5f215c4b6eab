// The process of one trial: it starts a contender's servers, is their client, and reports to its parent.
import { rmSync } from 'node:fs';
import { runColumn } from '../features/column.ts';
import { scenarios } from '../operations/index.ts';
import { contenders } from '../peers/index.ts';
import { runPart } from '../web/parts.ts';
import { runOrders } from '../workflow/shops.ts';
import { drive } from './driver.ts';
import { Servers } from './servers.ts';
import { slowDownSyncs } from './slow-disk.ts';
import { failureOf, type Order, type Report } from './trial.ts';

const order = JSON.parse(process.argv[2]!) as Order;
const { folder } = order;
const report = (message: Report): void => void process.send!(message);
const fail = (thrown: unknown): void => report(failureOf(thrown));

process.on('uncaughtException', fail);
// A parent that was killed outright cannot clean up, so its trial does.
process.on('disconnect', () => {
  try {
    rmSync(folder, { recursive: true, force: true, maxRetries: 3 });
  } finally {
    process.kill(-process.pid, 'SIGKILL');
  }
});

try {
  const servers = new Servers(folder, fail);
  if ('scenario' in order) {
    report({ figures: await scenarios.find(({ name }) => name === order.scenario)!.run(servers, order.sizes) });
  } else if ('through' in order) {
    report({ column: await runColumn(servers, order) });
  } else if ('shop' in order) {
    report(await runOrders(servers, order));
  } else if ('part' in order) {
    report({ web: await runPart(servers, order) });
  } else {
    const { name, workload, seconds } = order;
    if (workload === 'slow-disk') await slowDownSyncs(folder);
    const session = await contenders.find((contender) => contender.name === name)!.start(servers, workload);
    const runs = await drive(session, servers, workload, seconds);
    await session.stop();
    report({ software: session.software, runs });
  }
} catch (thrown) {
  fail(thrown);
}
