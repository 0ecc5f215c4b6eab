import { connect, type Socket } from 'node:net';
import { loopback } from '../harness/servers.ts';

const colon = 0x3a;
const lineFeed = 0x0a;
const zero = 0x30;
const nine = 0x39;

/** The least that a client can do: one script, ASCII keys, whole-number replies, and one write for each turn. */
export class BareConnection {
  readonly #socket: Socket;
  readonly #prefix: string;
  #unsent = '';
  /** Resolvers in the order of their commands, as two lists so that taking the oldest moves nothing. */
  #newer: ((total: number) => void)[] = [];
  #olderReversed: ((total: number) => void)[] = [];
  #reply = 0;
  #isAtReplyStart = true;

  constructor(port: number, scriptSha: string) {
    this.#prefix = `*5\r\n$7\r\nEVALSHA\r\n$40\r\n${scriptSha}\r\n$1\r\n1\r\n`;
    this.#socket = connect({ port, host: loopback, noDelay: true }).on('data', (chunk: Buffer) => this.#read(chunk));
  }

  add(key: string, n: number): Promise<number> {
    if (this.#unsent === '') setImmediate(() => this.#flush());
    const amount = String(n);
    this.#unsent += `${this.#prefix}$${key.length}\r\n${key}\r\n$${amount.length}\r\n${amount}\r\n`;
    return new Promise((resolve) => this.#newer.push(resolve));
  }

  close(): void {
    this.#socket.destroy();
  }

  #flush(): void {
    this.#socket.write(this.#unsent, 'latin1');
    this.#unsent = '';
  }

  #read(chunk: Buffer): void {
    for (let at = 0; at < chunk.length; at++) {
      const byte = chunk[at]!;
      if (this.#isAtReplyStart && byte !== colon) throw new Error(`Valkey answered ${chunk.subarray(at, at + 200)}`);
      this.#isAtReplyStart = byte === lineFeed;
      if (byte >= zero && byte <= nine) this.#reply = this.#reply * 10 + byte - zero;
      if (byte !== lineFeed) continue;
      if (this.#olderReversed.length === 0) [this.#olderReversed, this.#newer] = [this.#newer.reverse(), []];
      this.#olderReversed.pop()!(this.#reply);
      this.#reply = 0;
    }
  }
}
