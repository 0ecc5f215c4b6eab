import { once } from 'node:events';
import { type ClientOptions, WebSocket } from 'ws';
import { pagePath, pageProtocol } from '../../src/wire/page-messages.ts';

/** A page's WebSocket, on which the test says what it likes. */
export class RawPage {
  readonly socket: WebSocket;
  readonly items: unknown[][] = [];
  /** The cause that the node gave, once it has closed the connection. */
  readonly bye: Promise<{ code: string; message: string }>;

  constructor(node: string, options: ClientOptions = {}) {
    this.socket = new WebSocket(new URL(pagePath, node), options);
    this.socket.on('message', (data) => this.items.push(...JSON.parse(`${data}`)));
    this.bye = once(this.socket, 'close').then(() => this.items.find(([kind]) => kind === 'bye')?.[1]);
  }

  hello(token: string): this {
    const hello = ['hello', pageProtocol, token, crypto.randomUUID(), 1, null, null];
    this.socket.once('open', () => this.socket.send(JSON.stringify([hello])));
    return this;
  }

  /** Resolves with the kinds of the items so far, once the next message has come. */
  async heard(): Promise<unknown[]> {
    await Promise.race([once(this.socket, 'message'), this.bye]);
    return this.items.map(([kind]) => kind);
  }
}
