import { once } from 'node:events';
import { type ClientRequest, type IncomingMessage, type RequestOptions, request } from 'node:http';
import { text } from 'node:stream/consumers';
import { pipeline } from 'node:stream/promises';
import { loopback } from '../harness/servers.ts';
import { HttpCaller } from './http-caller.ts';

/** Calls on one HTTP server. It opens as many connections as there are calls at once, and uses them again. */
export class Gateway {
  readonly #port: number;
  readonly #authorization: string;
  readonly #head: string;
  readonly #idle: HttpCaller[] = [];

  constructor(port: number, token: string) {
    this.#port = port;
    this.#authorization = `Bearer ${token}`;
    this.#head = `HTTP/1.1\r\nHost: ${loopback}:${port}\r\nAuthorization: ${this.#authorization}\r\n`;
  }

  /** `headers` are whole lines. */
  post(event: string, json: string, headers = ''): Promise<string> {
    const content = `Content-Type: application/json\r\nContent-Length: ${Buffer.byteLength(json)}\r\n\r\n${json}`;
    return this.#call(`POST /events/${event} ${this.#head}${headers}${content}`);
  }

  get(path: string): Promise<string> {
    return this.#call(`GET ${path} ${this.#head}\r\n`);
  }

  /** Rejects unless every line is accepted. */
  async postAll(event: string, ndjson: Iterable<string>, id?: string): Promise<void> {
    const headers = { 'content-type': 'application/x-ndjson', ...(id && { 'idempotency-key': id }) };
    const call = this.#open({ method: 'POST', path: `/events/${event}`, headers });
    await Promise.all([answerTo(call).then(text), pipeline(ndjson, call)]);
  }

  /** A body that does not end. */
  stream(path: string, signal: AbortSignal): Promise<IncomingMessage> {
    return answerTo(this.#open({ path, signal }).end());
  }

  /** Closes the kept connections, before the server does so for their idleness. Later calls open new ones. */
  hangUp(): void {
    for (const caller of this.#idle.splice(0)) caller.close();
  }

  async #call(whole: string): Promise<string> {
    const caller = this.#idle.pop() ?? new HttpCaller(this.#port);
    try {
      return await caller.call(whole);
    } finally {
      this.#idle.push(caller);
    }
  }

  #open(options: Omit<RequestOptions, 'headers'> & { headers?: Record<string, string> }): ClientRequest {
    const headers = { ...options.headers, authorization: this.#authorization };
    return request({ ...options, host: loopback, port: this.#port, headers });
  }
}

async function answerTo(call: ClientRequest): Promise<IncomingMessage> {
  const [answer] = (await once(call, 'response')) as [IncomingMessage];
  if (answer.statusCode !== 200) throw new Error(`unexpected answer ${answer.statusCode}: ${await text(answer)}`);
  return answer;
}
