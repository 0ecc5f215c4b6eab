import { RegExpRouter } from 'hono/router/reg-exp-router';
import { tryDecodeURIComponent } from 'hono/utils/url';
import type { Exchange } from './exchange.ts';

export interface Target {
  /** Names the route in logs and metrics. */
  readonly label: string;
  serve(exchange: Exchange): unknown;
}

export interface Match {
  readonly target: Target;
  readonly params: Exchange['params'];
}

/** Finds the route of a call. */
export class Router {
  readonly #router = new RegExpRouter<Target>();

  add(method: string, path: string, serve: Target['serve']): void {
    this.#router.add(method, path, { label: path.replace('{.+}', ''), serve });
  }

  match(method: string, path: string): Match | undefined {
    const [found, parts] = this.#router.match(method === 'HEAD' ? 'GET' : method, path);
    if (found.length === 0) return undefined;
    const [target, places] = found[0]!;
    const params: Record<string, string> = {};
    for (const name in places) params[name] = tryDecodeURIComponent(parts![places[name] as number]!);
    return { target, params };
  }
}
