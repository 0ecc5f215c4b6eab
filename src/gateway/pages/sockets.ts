import type { IncomingMessage } from 'node:http';
import type { Socket } from 'node:net';
import { WebSocket, WebSocketServer } from 'ws';
import { tooLarge } from '../../base/plain.ts';
import { pageLimits } from '../../wire/page-messages.ts';
import { originRefusalOf } from '../origins.ts';
import type { PageSocket } from './outlet.ts';
import { notReady, type Page } from './page.ts';
import { type Pages, turnAway } from './pages.ts';
import { malformed } from './reader.ts';

/** A hello with the largest grant. A stranger can make the node hold no more. */
const helloBytesMax = 32 * 1024;
/** For the other end to take the last message. */
const closeMs = 2000;
const tooLargeCode = 1009;

/** `ws` closes the connection at a message that is too large before it tells of it, which leaves no time to say why. */
class TellingSocket extends WebSocket {
  page: Page | undefined;

  override close(code?: number, reason?: string | Buffer): void {
    if (code === tooLargeCode) this.page?.end(tooLarge('a message', pageLimits.messageBytes));
    super.close(code, reason);
  }
}

/** Turns upgrades of HTTP connections into pages. */
export class PageSockets {
  readonly #origins: readonly string[];
  readonly #server = new WebSocketServer({
    noServer: true,
    clientTracking: false,
    maxPayload: pageLimits.messageBytes,
    // A ping is answered only while the page is reading, or its pongs would pile up.
    autoPong: false,
    WebSocket: TellingSocket,
    ...{ closeTimeout: closeMs },
  });

  constructor(origins: readonly string[]) {
    this.#origins = origins;
  }

  /** `pages` is missing until the node has joined. */
  upgrade(incoming: IncomingMessage, raw: Socket, head: Buffer, pages: Pages | undefined): void {
    this.#server.handleUpgrade(incoming, raw, head, (webSocket) => {
      const socket = new NodeSocket(webSocket, raw);
      webSocket.on('error', ignore);
      const refusal = originRefusalOf(incoming, this.#origins);
      const page = refusal || !pages ? turnAway(socket, refusal ?? notReady()) : pages.accept(socket);
      if (page) join(page, webSocket as TellingSocket, raw);
    });
  }
}

function join(page: Page, webSocket: TellingSocket, raw: Socket): void {
  const bytesMax = raw.bytesRead + helloBytesMax;
  webSocket.page = page;
  webSocket.on('message', (data, isBinary) =>
    isBinary ? page.end(malformed('it is not text')) : page.onMessage(data.toString()),
  );
  webSocket.on('ping', (data) => page.onPing() && webSocket.pong(data));
  webSocket.on('close', () => page.onClose());
  raw.on('drain', () => page.onDrain());
  raw.on('data', () => {
    page.onHeard();
    if (!page.isAdmitted && raw.bytesRead > bytesMax) page.end(tooLarge('the first message', helloBytesMax));
  });
}

class NodeSocket implements PageSocket {
  readonly #webSocket: WebSocket;
  readonly #raw: Socket;

  constructor(webSocket: WebSocket, raw: Socket) {
    this.#webSocket = webSocket;
    this.#raw = raw;
  }

  get backlogBytes(): number {
    return this.#webSocket.bufferedAmount;
  }

  get needsDrain(): boolean {
    return this.#raw.writableNeedDrain;
  }

  send(message: string): void {
    this.#webSocket.send(message);
  }

  ping(): void {
    this.#webSocket.ping();
  }

  pause(): void {
    this.#webSocket.pause();
  }

  resume(): void {
    this.#webSocket.resume();
  }

  close(): void {
    // Or its answer would not be read.
    this.#webSocket.resume();
    this.#webSocket.close();
  }

  destroy(): void {
    this.#webSocket.terminate();
  }
}

const ignore = (): void => {};
