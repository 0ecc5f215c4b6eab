import { readFile } from 'node:fs/promises';
import { SlotmeshError } from '../../base/errors.ts';
import { packageFile } from '../../base/installation.ts';
import { answer, type Exchange } from '../exchange.ts';

const folder = packageFile('dist/dashboard/');

const types = new Map([
  ['index.html', 'text/html; charset=utf-8'],
  ['main.js', 'text/javascript; charset=utf-8'],
  ['main.css', 'text/css; charset=utf-8'],
  ['icon.svg', 'image/svg+xml'],
]);

/** Anybody may ask for these files, so each is read once: the threads that read also sync the log. */
const bodies = new Map<string, Buffer>();

/** The page runs its own script and nothing else, is never framed, and may not turn a string into markup. */
const pageHeaders = {
  'content-security-policy':
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'",
  'x-frame-options': 'DENY',
  'referrer-policy': 'no-referrer',
};

export async function serveFile(exchange: Exchange, name: string): Promise<void> {
  const type = types.get(name);
  if (!type) throw new SlotmeshError('NOT_FOUND', `the dashboard has no file ${JSON.stringify(name)}`);
  const body = bodies.get(name) ?? (await readFile(new URL(name, folder)));
  bodies.set(name, body);
  for (const [header, value] of Object.entries(pageHeaders)) exchange.outgoing.setHeader(header, value);
  answer(exchange, 200, type, body);
}
