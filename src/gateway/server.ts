import { once } from 'node:events';
import { readFileSync } from 'node:fs';
import http from 'node:http';
import https from 'node:https';
import type { AddressInfo } from 'node:net';
import type { Duplex } from 'node:stream';
import { messageOf, SlotmeshError } from '../base/errors.ts';
import { cannotListen, parseAddress } from '../wire/address.ts';
import { pagePath } from '../wire/page-messages.ts';
import { bodyOf, HttpError } from './exchange.ts';
import type { HttpLimits } from './limits.ts';

/** PEM files. */
export interface Certificate {
  readonly certFile: string;
  readonly keyFile: string;
}

export interface ServerOptions {
  /** `HOST:PORT`, where port 0 takes any free one. */
  readonly address: string;
  readonly certificate?: Certificate | undefined;
  readonly limits: HttpLimits;
}

/**
 * Node.js gives every request with an `Upgrade` header to the listener for upgrades. Java's client sends `h2c` in it with
 * ordinary calls, which must be answered as such.
 */
class Incoming extends http.IncomingMessage {
  declare asksUpgrade: boolean;

  get upgrade(): boolean {
    return this.asksUpgrade && this.url === pagePath && this.headers.upgrade?.toLowerCase() === 'websocket';
  }

  set upgrade(asks: boolean) {
    this.asksUpgrade = asks;
  }
}

/** Resolves once it listens. */
export async function openServer(
  { address, certificate, limits }: ServerOptions,
  listener: http.RequestListener,
): Promise<{ server: http.Server; port: number }> {
  const options = {
    headersTimeout: limits.headersMs,
    connectionsCheckingInterval: limits.headersMs / 10,
    keepAliveTimeout: limits.keepAliveMs,
    // Bodies are timed where they are read, since a bulk body may take any time.
    requestTimeout: 0,
    IncomingMessage: Incoming,
  };
  const server = certificate
    ? withCertificate(certificate, (pem) =>
        https.createServer({ ...options, ...pem, handshakeTimeout: limits.headersMs }),
      )
    : http.createServer(options);
  server.maxConnections = limits.connections;
  server.on('request', listener).on('clientError', (error, socket) => turnAway(socket, causeOf(error, limits)));
  const { host, port } = parseAddress(address, { anyPort: true });
  try {
    await once(server.listen({ host, port, backlog: limits.connections, exclusive: true }), 'listening');
  } catch (error) {
    throw cannotListen(address, '--http', error as Error);
  }
  // A failed accept, as when descriptors run out, costs that connection only.
  server.on('error', () => {});
  return { server, port: (server.address() as AddressInfo).port };
}

export function withCertificate<Result>(
  { certFile, keyFile }: Certificate,
  use: (pem: { cert: Buffer; key: Buffer }) => Result,
): Result {
  try {
    return use({ cert: readFileSync(certFile), key: readFileSync(keyFile) });
  } catch (error) {
    const cause = `cannot serve HTTPS with the certificate ${certFile} and the key ${keyFile}: ${messageOf(error)}`;
    throw new SlotmeshError('BAD_SETTING', cause);
  }
}

function causeOf({ code }: NodeJS.ErrnoException, { headersMs }: HttpLimits): HttpError {
  if (code === 'ERR_HTTP_REQUEST_TIMEOUT') {
    return new HttpError(408, 'TIMEOUT', `the headers did not arrive within ${headersMs / 1000} s`, 'not-applied');
  }
  if (code === 'HPE_HEADER_OVERFLOW') {
    return new HttpError(431, 'TOO_LARGE', `the headers are larger than the limit of ${http.maxHeaderSize} bytes`);
  }
  // The fault may lie in the middle of a bulk body, or behind a call that is being served.
  return new HttpError(400, 'BAD_INPUT', 'that is not a well-formed HTTP/1.1 request', 'unknown');
}

/** For a request that Node could not read, and so made no response for. */
function turnAway(socket: Duplex, error: HttpError): void {
  const body = `${JSON.stringify(bodyOf(error))}\n`;
  const head = [
    `HTTP/1.1 ${error.status} ${http.STATUS_CODES[error.status]}`,
    'content-type: application/json',
    `content-length: ${body.length}`,
    'connection: close',
  ];
  if (socket.writable) socket.write(`${head.join('\r\n')}\r\n\r\n${body}`);
  socket.destroy();
}
