import { once } from 'node:events';
import { connect, type Socket } from 'node:net';
import { loopback } from './servers.ts';

/**
 * One kept-alive connection that posts ASCII JSON, a call at a time. Node's own client costs as much as a bare server,
 * so on shared cores it would hide the difference between two servers.
 */
export class HttpCaller {
  readonly #socket: Socket;
  readonly #head: string;
  #received = '';
  #waiting!: { resolve(): void; reject(error: Error): void };

  static async open(port: number, path: string, token: string): Promise<HttpCaller> {
    const socket = connect({ port, host: loopback, noDelay: true });
    await once(socket, 'connect');
    const headers = [`Host: ${loopback}:${port}`, `Authorization: Bearer ${token}`, 'Content-Type: application/json'];
    return new HttpCaller(socket, `POST ${path} HTTP/1.1\r\n${headers.join('\r\n')}\r\n`);
  }

  private constructor(socket: Socket, head: string) {
    this.#socket = socket.setEncoding('latin1');
    this.#head = head;
    socket.on('data', (chunk: string) => this.#take(chunk));
    socket.on('end', () => this.#waiting?.reject(new Error('the server closed the connection')));
  }

  /** Rejects unless the answer is 200. */
  post(body: string): Promise<void> {
    this.#socket.write(`${this.#head}Content-Length: ${body.length}\r\n\r\n${body}`);
    return new Promise((resolve, reject) => {
      this.#waiting = { resolve, reject };
    });
  }

  close(): void {
    this.#socket.destroy();
  }

  #take(chunk: string): void {
    this.#received += chunk;
    const answer = this.#received;
    const headEnd = answer.indexOf('\r\n\r\n');
    if (headEnd < 0) return;
    const length = /content-length: (\d+)/i.exec(answer)?.[1];
    if (length && answer.length < headEnd + 4 + Number(length)) return;
    this.#received = '';
    if (length && answer.startsWith('HTTP/1.1 200')) this.#waiting.resolve();
    else this.#waiting.reject(new Error(`unexpected answer: ${answer}`));
  }
}
