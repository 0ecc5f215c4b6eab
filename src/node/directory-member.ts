// A member of the directory alone, with its real clock and port.
import { availableParallelism, hostname } from 'node:os';
import { shown } from '../app/name.ts';
import { type KnownOptions, refuseUnknown } from '../app/options.ts';
import { errorFrom, SlotmeshError } from '../base/errors.ts';
import { systemClock, systemRandom } from '../base/system.ts';
import type { Cancel, Log } from '../base/world.ts';
import { checkSignal } from '../client/deadline.ts';
import { Member, refusals } from '../directory/member.ts';
import { MemberToken } from '../directory/member-token.ts';
import { leaseMs } from '../directory/periods.ts';
import { checkResources, isMemberId, memberIdRule } from '../directory/records.ts';
import { parseCapacity, resolveCapacity } from '../placement/capacity.ts';
import { formatAddress, parseAddress, parseAddressList } from '../wire/address.ts';
import { Keyring } from '../wire/keyring.ts';
import { listenForData } from '../wire/listener.ts';
import { tlsNetwork } from '../wire/network.ts';
import { loadSecrets, secretFileOf } from '../wire/secret.ts';
import { Credentials, revocationsOf, type TokenRevocations } from './credentials.ts';
import { memoryLimitBytes } from './health/memory.ts';
import { ResourceMeter } from './health/resources.ts';
import type { DirectoryMember, JoinDirectoryOptions } from './join-directory.ts';
import { offersOf } from './labels.ts';
import { logLevels, nodeLog } from './log.ts';

const joinMaxMs = 30_000;

const known: KnownOptions<JoinDirectoryOptions> = {
  join: true,
  id: true,
  listen: true,
  advertise: true,
  capacity: true,
  label: true,
  labels: true,
  service: true,
  services: true,
  secret: true,
  secretFile: true,
  token: true,
  log: true,
  logLevel: true,
  timeoutMs: true,
  signal: true,
};

export async function startMember(options: JoinDirectoryOptions): Promise<DirectoryMember> {
  const { seeds, listen, advertise, capacity, offers } = checked(options);
  const { token, logLevel = 'warn' } = options;
  const keys = token === undefined ? new Keyring(loadSecrets(options)) : undefined;
  let member: Member | undefined;
  const listener = await listenForData(formatAddress(listen), keys, (link) =>
    member ? member.accept(link) : link.close(),
  );
  const { port } = parseAddress(listener.address);
  const isWildcard = ['0.0.0.0', '::'].includes(listen.host);
  const address = advertise ?? (isWildcard ? formatAddress({ host: hostname(), port }) : listener.address);
  const id = options.id ?? `${hostname().slice(0, 58)}-${port}`;
  const log = options.log ?? nodeLog(id, logLevel);
  const secretFile = keys && secretFileOf(options);
  const credentials = keys && new Credentials(keys, secretFile, log);
  const tokens = typeof token === 'function' ? new MemberToken(token, { clock: systemClock, log }) : undefined;
  const meter = new ResourceMeter(offers);
  const standing = new Standing(log);

  let onClosed: (cause: SlotmeshError | undefined) => void;
  const closed = new Promise<SlotmeshError | undefined>((resolve) => {
    onClosed = resolve;
  });
  let closing: Promise<void> | undefined;
  const close = (cause?: SlotmeshError): Promise<void> => {
    closing ??= (member?.leave() ?? Promise.resolve()).then(() => {
      for (const part of [listener, meter, credentials, tokens]) part?.close();
      onClosed(cause);
    });
    return closing;
  };

  const start = async (): Promise<void> => {
    await tokens?.start();
    if (closing) return;
    const network = tlsNetwork(keys ?? tokens ?? { token: token as string });
    member = new Member({
      world: { clock: systemClock, random: systemRandom, network, log },
      self: { id, address, capacity },
      seeds,
      resources: () => meter.read(),
      secrets: () => keys?.secrets ?? [],
      mayLead: keys !== undefined && (!isLoopback(address) || seeds.every(isLoopback)),
      onRevocations: (revocations) => keys?.replaceRevocations(revocationsOf(revocations as TokenRevocations)),
      onRenewal: (trouble) => {
        tokens?.onRenewal(trouble);
        standing.onRenewal(trouble);
      },
      awaitsCredentials: () => tokens?.mayImprove ?? secretFile !== undefined,
      onOut: (cause) => {
        log.error({ code: cause.code }, `${cause.message}; this member has closed`);
        void close(cause);
      },
    });
  };
  await standing.admitted(options, start).catch(async (error: unknown) => {
    await close();
    throw error;
  });
  return { id, address, routes: () => member!.routes(), close: () => close(), closed };
}

/** What a member's renewals mean to its program: at first whether it is admitted, and then lines in the log. */
class Standing {
  readonly #log: Log;
  #settle: ((failure?: SlotmeshError) => void) | undefined;
  #trouble: SlotmeshError | undefined;
  #renewedMs = Number.POSITIVE_INFINITY;
  #hasWarned = false;

  constructor(log: Log) {
    this.#log = log;
  }

  admitted({ timeoutMs = joinMaxMs, signal, token }: JoinDirectoryOptions, start: () => Promise<void>): Promise<void> {
    return new Promise((resolve, reject) => {
      const abort = (): void => this.#settle?.(new SlotmeshError('ABORTED', 'the join was aborted', 'not-applied'));
      const cancel: Cancel = systemClock.after(timeoutMs, () => {
        const code = this.#trouble?.code === 'UNREACHABLE' ? 'UNREACHABLE' : 'TIMEOUT';
        const cause =
          this.#trouble?.message ??
          (typeof token === 'function' ? 'no token came, or no node answered' : 'no node answered');
        this.#settle?.(new SlotmeshError(code, `not admitted in ${timeoutMs} ms: ${cause}`, 'not-applied'));
      });
      this.#settle = (failure) => {
        this.#settle = undefined;
        cancel();
        signal?.removeEventListener('abort', abort);
        if (failure) reject(failure);
        else resolve();
      };
      if (signal?.aborted) return abort();
      signal?.addEventListener('abort', abort);
      start().catch((error: SlotmeshError) => this.#settle?.(error));
    });
  }

  onRenewal(trouble?: SlotmeshError): void {
    this.#trouble = trouble;
    if (!trouble) {
      this.#settle?.();
      if (this.#hasWarned) this.#log.info({}, 'back in the directory');
      this.#renewedMs = systemClock.now();
      this.#hasWarned = false;
    } else if (this.#settle) {
      if (refusals.includes(trouble.code)) this.#settle(errorFrom(trouble, 'not-applied'));
    } else if (!this.#hasWarned && systemClock.now() - this.#renewedMs > leaseMs) {
      this.#hasWarned = true;
      this.#log.warn({ code: trouble.code }, `not in the directory (${trouble.message}); still trying`);
    }
  }
}

/** Before anything is opened. */
function checked(options: JoinDirectoryOptions) {
  demand(typeof options === 'object' && options !== null, 'joinDirectory takes an object of options');
  refuseUnknown('joinDirectory', options, known, 'BAD_SETTING');
  const { id, join, token, secret, secretFile, log, logLevel = 'warn', timeoutMs = joinMaxMs, signal } = options;
  demand(Boolean(join?.length), "join must give a node's address");
  demand(id === undefined || isMemberId(id), `a member's id is ${memberIdRule}, found ${shown(id)}`);
  demand(
    token === undefined || typeof token === 'string' || typeof token === 'function',
    `token must be a text or a function, found ${typeof token}`,
  );
  demand(token === undefined || (secret ?? secretFile) === undefined, 'give the secret or a token, not both');
  demand(
    logLevels.includes(logLevel),
    `the log level must be one of ${logLevels.join(', ')}, found ${shown(logLevel)}`,
  );
  demand(typeof timeoutMs === 'number' && timeoutMs >= 0, `timeoutMs must be 0 or more, found ${shown(timeoutMs)}`);
  if (signal) checkSignal(signal);
  demand(
    log === undefined || (['debug', 'info', 'warn', 'error'] as const).every((it) => typeof log?.[it] === 'function'),
    `log must have the methods debug, info, warn and error, found ${shown(log)}`,
  );
  const offers = offersOf(options);
  checkResources({ ...offers, load: 0, freeMemoryBytes: 0 });
  const machine = { cores: availableParallelism(), memoryBytes: memoryLimitBytes(), processes: 1 };
  return {
    offers,
    seeds: parseAddressList(join),
    listen: parseAddress(options.listen ?? '127.0.0.1:0', { anyPort: true }),
    advertise: options.advertise === undefined ? undefined : formatAddress(parseAddress(options.advertise)),
    capacity: resolveCapacity(parseCapacity(options.capacity ?? 'auto'), machine, systemClock),
  };
}

function demand(holds: boolean, cause: string): void {
  if (!holds) throw new SlotmeshError('BAD_SETTING', cause);
}

function isLoopback(address: string): boolean {
  return /^(127\.|::1$|localhost$)/.test(parseAddress(address).host);
}
