// The page's talk with the cluster. `import type` gives it the app's types, and none of the app's code.
import { connect, type SlotmeshError, type WebClient } from 'slotmesh/web';
import type * as app from '../app.ts';
import { cells, draw, nameField, showConnection, tell } from './view.ts';

/** The site fills this in. */
declare const NODES: string[];

/** Outlasts a failover. */
const moveMs = 10_000;
const room = new URLSearchParams(location.search).get('room') ?? 'lobby';
const tab = crypto.randomUUID();

async function token(): Promise<string> {
  const response = await fetch(`token?${new URLSearchParams({ room })}`, { method: 'POST' });
  if (!response.ok) throw new Error(await response.text());
  return response.text();
}

const failure =
  (what: string) =>
  ({ code, outcome, message }: SlotmeshError) => {
    const cause = code === 'TIMEOUT' ? 'the cluster is away.' : message;
    tell(`${what} ${outcome === 'unknown' ? 'may have failed' : 'failed'}: ${cause}`, true);
  };

async function play(web: WebClient<typeof app>): Promise<void> {
  showConnection(web.state);
  web.onState(showConnection);

  // `onSent` is for a page that was away for so long that it has left, and is back after all.
  async function enter(): Promise<void> {
    await web.onLeave('leave', { room, tab }, { onSent: () => enter().catch(failure('Joining')) });
    await web.send('join', { room, tab });
  }
  await enter();

  nameField.onchange = () =>
    web.send('rename', { room, name: nameField.value }, { timeoutMs: moveMs }).catch(failure('Your new name'));

  for (const [cell, button] of cells.entries()) {
    button.onclick = async () => {
      button.ariaBusy = 'true';
      tell('');
      await web
        .request('claim', { room, cell }, { timeoutMs: moveMs })
        .then((owner) => owner === web.subject || tell('Somebody got there first.', true), failure('Your move'));
      button.ariaBusy = 'false';
    };
  }

  for await (const state of web.watch('room', room)) if (state) draw(state, web.subject);
}

try {
  const web = await connect<typeof app>(NODES, { token });
  await play(web).finally(() => web.close());
} catch (error) {
  showConnection('closed');
  tell(`Cannot play: ${(error as Error).message}. Reload to try again.`, true);
}
