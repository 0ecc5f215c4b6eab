import { connect, type Socket } from 'node:net';
import { loopback } from '../harness/servers.ts';

const headEndMark = '\r\n\r\n';

/**
 * One kept-alive connection, a call at a time. Node's own client costs as much as a bare server, so on shared cores it
 * would hide the difference between two servers.
 */
export class HttpCaller {
  readonly #socket: Socket;
  #received = '';
  #waiting!: { resolve(body: string): void; reject(error: Error): void };

  constructor(port: number) {
    this.#socket = connect({ port, host: loopback, noDelay: true }).setEncoding('latin1');
    this.#socket.on('data', (chunk: string) => this.#take(chunk));
    this.#socket.on('error', (error) => this.#waiting.reject(error));
    this.#socket.on('end', () => this.#waiting.reject(new Error('the server closed the connection')));
  }

  /** Sends a whole request, and gives the answer's body, which must be ASCII. Rejects unless the status is 2xx. */
  call(request: string): Promise<string> {
    this.#socket.write(request);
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
    const headEnd = answer.indexOf(headEndMark);
    if (headEnd < 0) return;
    const body = answer.slice(headEnd + headEndMark.length);
    const length = /content-length: (\d+)/i.exec(answer)?.[1];
    if (length && body.length < Number(length)) return;
    this.#received = '';
    if (length && answer.startsWith('HTTP/1.1 2')) this.#waiting.resolve(body);
    else this.#waiting.reject(new Error(`unexpected answer: ${answer}`));
  }
}
