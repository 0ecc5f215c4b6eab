import { expect } from 'vitest';
import { test } from '../cluster/harness/test.ts';
import { writeApp } from '../deploy/apps.ts';

test("a node takes its SDK from --import, once, and continues an HTTP caller's trace", async ({ cluster }) => {
  const http = `127.0.0.1:${await cluster.freePort()}`;
  const [a] = await cluster.found(['a'], {
    app: writeApp(cluster.folder, 1),
    flags: ['--slots', 16, '--http', http, '--tracing'],
    env: { NODE_OPTIONS: `--import ${new URL('programs/sdk.mjs', import.meta.url)}` },
  });
  const token = (await cluster.command('token')).stdout.trim();
  const traceId = 'c0ffee'.padEnd(32, '0');
  const headers = {
    authorization: `Bearer ${token}`,
    'content-type': 'application/json',
    traceparent: `00-${traceId}-${'1'.repeat(16)}-01`,
  };
  const response = await fetch(`http://${http}/events/add`, { method: 'POST', headers, body: '{"key":"k"}' });
  expect(response.ok).toBe(true);
  await a.says(new RegExp(`"process add" in ${traceId}\nspan "process hop1" in ${traceId}`));
  expect(a.log.match(/the SDK has started/g)).toHaveLength(1);
});
