import { limits } from '../base/limits.ts';

/** Limits on what HTTP callers can make a node hold. `docs/http.md` lists them. */
export const httpLimits = {
  /** JSON is wordier than the encoding in which an event's own limit is measured. */
  bodyBytes: 2 * limits.eventBytes,
  /** A bulk body is never held whole. This bounds the work that one mistaken call can cause. */
  bulkBytes: 1024 ** 3,
  /** For the TLS handshake, and again for the headers. */
  headersMs: 10_000,
  /** For the whole body of one event. */
  bodyMs: 10_000,
  /** A bulk body may be a pipe from a slow producer, so only its silences are limited. */
  bulkSilenceMs: 30_000,
  /** A caller who is refused while still sending gets this long to finish, or it might never read the refusal. */
  discardMs: 5000,
  /** Longer than the 60 s for which load balancers keep idle connections, so that they are the ones to close. */
  keepAliveMs: 75_000,
  /** Pages' and streams' too. */
  connections: 30_000,
  /** With `streams`, still below that. */
  pages: 20_000,
  /** Each costs little more than its socket. Below `connections`, so that calls and health checks still get in. */
  streams: 9000,
  /** Below the idle timeouts of common proxies. */
  heartbeatMs: 15_000,
  /** A stream whose reader takes nothing for this long is dropped. It can resume by its last id. */
  stalledMs: 60_000,
  /** A call to a node that is still joining waits this long, which is more than a join takes. */
  joinMs: 3000,
};

export type HttpLimits = typeof httpLimits;
