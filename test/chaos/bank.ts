import { once } from 'node:events';
import { createServer } from 'node:http';
import type { AddressInfo } from 'node:net';
import { json } from 'node:stream/consumers';
import type { Bank } from '../promises/workflows/bank.ts';
import type { BankCall } from '../promises/workflows/units.ts';

/** Serves the bank on loopback until the process ends, and gives its address. */
export async function serveBank(bank: Bank): Promise<string> {
  const server = createServer(async (request, response) => {
    const call = (await json(request).catch(() => undefined)) as (BankCall & { pid: number }) | undefined;
    if (!call) return;
    const serial = bank.take(call, call.pid);
    setTimeout(() => response.setHeader('Connection', 'close').end(String(serial)), call.order.cents);
  });
  await once(server.listen(0, '127.0.0.1').unref(), 'listening');
  return `http://127.0.0.1:${(server.address() as AddressInfo).port}`;
}
