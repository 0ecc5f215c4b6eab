// The least that Hono can do with a JSON body: parse it, and send it back.
import { serve } from '@hono/node-server';
import { Hono } from 'hono';
import { loopback } from '../harness/servers.ts';

const app = new Hono().post('/events/:name', async (context) => context.json(await context.req.json()));
serve({ fetch: app.fetch, hostname: loopback, port: Number(process.argv[2]) });
