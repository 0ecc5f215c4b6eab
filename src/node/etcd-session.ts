import { messageOf } from '../base/errors.ts';
import { type EtcdUser, passwordOf } from './etcd-options.ts';

/** Checking a password costs etcd some 100 ms of CPU, so one that it has refused is not sent again at once. */
const restMs = 1000;

/** How etcd says that it wants a new token: this one has expired or is from before a restart or a change of rights. */
const wantsToken = /invalid auth token|revision of auth store is old|user name is empty/;

type Authenticate = (credentials: { name: string; password: string }) => Promise<{ readonly token?: string }>;

/** A user's token at one endpoint. It is fetched when first needed, and again when etcd no longer takes it. */
export class EtcdSession {
  readonly #user: EtcdUser;
  readonly #authenticate: Authenticate;
  /** Resolves to nothing while etcd's authentication is off. */
  #token: Promise<string | undefined> | undefined;

  constructor(user: EtcdUser, authenticate: Authenticate) {
    this.#user = user;
    this.#authenticate = authenticate;
  }

  /** Makes a request, again if its token is refused. A login outlives the signal, and serves the next request. */
  async send<Reply>(request: (token: string | undefined) => Promise<Reply>, signal: AbortSignal): Promise<Reply> {
    const aborted = new Promise<never>((_, reject) => signal.addEventListener('abort', () => reject(signal.reason)));
    for (let isRepeat = false; ; isRepeat = true) {
      this.#token ??= this.#logIn();
      const used = this.#token;
      const token = await Promise.race([used, aborted]);
      try {
        return await request(token);
      } catch (error) {
        if (isRepeat || !wantsToken.test(messageOf(error))) throw error;
        if (this.#token === used) this.#token = undefined;
      }
    }
  }

  async #logIn(): Promise<string | undefined> {
    try {
      return (await this.#authenticate({ name: this.#user.name, password: passwordOf(this.#user) })).token;
    } catch (error) {
      // So the nodes can be given their password before `auth enable`, and need no restart at it.
      if (/authentication is not enabled/.test(messageOf(error))) return undefined;
      const forget = (): void => {
        this.#token = undefined;
      };
      setTimeout(forget, /authentication failed/.test(messageOf(error)) ? restMs : 0).unref();
      throw error;
    }
  }
}
