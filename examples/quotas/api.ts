// An API with a quota for each key. Any number of such servers can join one cluster, and they share the quotas.
import { Hono } from 'hono';
import { type Allowance, type Client, defineApp, event, rateLimiter } from 'slotmesh';

const Call = event<{ apiKey: string }>('call', { key: 'apiKey' }).returns<Allowance>();

export const app = defineApp({ units: [rateLimiter('quota', Call, { limit: 5, perMs: 10_000 })] });

export function api(client: Client): Hono {
  return new Hono()
    .use(async (c, next) => {
      // A real API looks the key up first.
      const apiKey = c.req.header('X-Api-Key') ?? '';
      if (!/^[\w-]{1,64}$/.test(apiKey)) return c.json({ error: 'send your key in X-Api-Key' }, 401);
      const { allowed, remaining, retryAfterMs } = await client.request(Call, { apiKey });
      c.header('RateLimit-Remaining', String(remaining));
      if (allowed) return next();
      c.header('Retry-After', String(Math.ceil(retryAfterMs / 1000)));
      return c.json({ error: 'over quota' }, 429);
    })
    .get('/hello', (c) => c.json({ hello: 'world' }));
}
