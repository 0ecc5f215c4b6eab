// Serves the page and makes grants. No move passes through here.
import { createHash, randomUUID } from 'node:crypto';
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { buildSync } from 'esbuild';
import { Hono } from 'hono';
import { getCookie, setCookie } from 'hono/cookie';
import type { Client } from 'slotmesh';
import { Claim, Join, Leave, Rename, room, roomName } from './app.ts';

const grantMs = 10 * 60_000;
/** Outlasts a failover. */
const patienceMs = 5000;
const cookie = { httpOnly: true, sameSite: 'Lax', maxAge: 30 * 24 * 60 * 60 } as const;

const inPage = (file: string): string => fileURLToPath(new URL(`page/${file}`, import.meta.url));

/** `nodes` are the URLs of the nodes' HTTP ports. */
export function site(client: Client, nodes: readonly string[]): Hono {
  const html = readFileSync(inPage('index.html'), 'utf8');
  const define = { NODES: JSON.stringify(nodes) };
  const entryPoints = [inPage('main.ts')];
  const { outputFiles } = buildSync({
    entryPoints,
    define,
    bundle: true,
    format: 'esm',
    tsconfigRaw: {},
    write: false,
  });

  return new Hono()
    .get('/', (c) => {
      setCookie(c, 'player', getCookie(c, 'player') || randomUUID(), cookie);
      return c.html(html);
    })
    .get('/main.js', (c) => c.body(outputFiles[0]!.text, 200, { 'Content-Type': 'text/javascript' }))
    .post('/token', async (c) => {
      const [secret, key] = [getCookie(c, 'player'), roomName.safeParse(c.req.query('room')).data];
      if (!secret) return c.text('the game needs its cookie', 401);
      if (!key) return c.text("a room's name is 1 to 40 of a-z, A-Z, 0-9, _ and -", 400);
      const grant = {
        // Your app has a user's id here. All in the room see a subject, but cannot work out the cookie that gives it.
        subject: createHash('sha256').update(secret).digest('base64url'),
        expiresInMs: grantMs,
        send: [Join, Leave, Rename, Claim].map((event) => ({ event, key })),
        read: [{ unit: room, key }],
      };
      return c.text(await client.grant(grant, { timeoutMs: patienceMs }));
    })
    .onError((error, c) => {
      console.error(`no grant: ${error.message}`);
      return c.text('the cluster is away', 503);
    });
}
