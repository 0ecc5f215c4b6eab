// Browsers talk to this server only. It keeps no state: claims go to the cluster, and the room comes back by `watch`.
import { readFileSync } from 'node:fs';
import { Hono } from 'hono';
import { bodyLimit } from 'hono/body-limit';
import { streamSSE } from 'hono/streaming';
import { type Client, SlotmeshError } from 'slotmesh';
import { Claim, room } from './app.ts';

const page = readFileSync(new URL('index.html', import.meta.url), 'utf8');

export function relay(client: Client): Hono {
  return new Hono()
    .get('/', (c) => c.html(page))
    .post('/rooms/:room/claims', bodyLimit({ maxSize: 1024 }), async (c) => {
      const claim = { ...(await c.req.json().catch(() => ({}))), room: c.req.param('room') };
      return c.json(await client.request(Claim, claim));
    })
    .get('/rooms/:room', (c) =>
      streamSSE(c, async (stream) => {
        const states = client.watch(room, c.req.param('room'));
        stream.onAbort(() => void states.return?.());
        for await (const state of states) {
          const { owners = [], scores = [] } = state ?? {};
          await stream.writeSSE({ data: JSON.stringify({ owners: [...owners], scores: [...scores] }) });
        }
      }),
    )
    .onError((error, c) => {
      const isBadInput = error instanceof SlotmeshError && ['INVALID_EVENT', 'TOO_LARGE'].includes(error.code);
      return isBadInput ? c.json({ error: error.message }, 400) : c.json({ error: 'try again' }, 503);
    });
}
