import { WebSocket } from 'ws';
import { connect } from '../../src/web/index.ts';
import type { Rule } from '../../src/wire/grant.ts';
import type { Stage } from '../promises/features/stage.ts';
import type { PageStage } from '../promises/pages/page-load.ts';

/** Real pages, behind a balancer that knows which nodes there were a moment ago. */
export async function pageStageOf(stage: Stage): Promise<PageStage> {
  const { client, random, patient } = stage;
  let urls: string[] = [];
  const refresh = async (): Promise<void> => {
    const found = (await client.find({}, { timeoutMs: 3000 }).catch(() => [])).flatMap(({ http }) => http ?? []);
    if (found.length > 0) urls = found;
  };
  await refresh();
  setInterval(refresh, 1000).unref();
  const entries = (field: string, rules: Rule[]) => rules.map(({ name, ...keys }) => ({ [field]: name, ...keys }));

  return {
    ...stage,
    grant: (subject, { send, read, subscribe }, expiresInMs) =>
      client.grant(
        {
          subject,
          expiresInMs,
          send: entries('event', send),
          read: entries('unit', read),
          subscribe: entries('topic', subscribe),
        } as never,
        patient,
      ),
    async open(token) {
      let socket: WebSocket;
      let isGone = false;
      class Balanced extends WebSocket {
        constructor() {
          if (isGone) throw new Error('the page is gone');
          super(`${urls[Math.floor(random() * urls.length)]}/connect`);
          socket = this;
        }
      }
      const web = await connect('http://balancer', { token, WebSocket: Balanced });
      const drop = (): void => socket.terminate();
      const vanish = (): void => {
        isGone = true;
        drop();
      };
      return { web, drop, vanish };
    },
  };
}
