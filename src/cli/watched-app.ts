import { type FSWatcher, watch } from 'node:fs';
import { dirname, join } from 'node:path';
import { messageOf } from '../base/errors.ts';
import { type CompiledApp, compileApp } from '../node/deploy/compile-app.ts';
import { note } from './output.ts';

/** An editor saves in several steps, which are one change. */
const quietMs = 50;

/** An app's files. Their folders are watched, since many editors save by replacing the file. */
export class WatchedApp {
  readonly #file: string;
  readonly #paths = new Set<string>();
  readonly #watchers = new Map<string, FSWatcher>();
  #timer: NodeJS.Timeout | undefined;
  #isBroken = false;
  #load!: (app: CompiledApp) => Promise<void>;
  #begin!: () => void;
  /** Reloads take turns, and the first waits for `follow`. */
  #turn = new Promise<void>((resolve) => {
    this.#begin = resolve;
  });

  constructor(file: string) {
    this.#file = file;
  }

  compile(): Promise<CompiledApp> {
    return compileApp(this.#file, (path) => this.#watch(path));
  }

  follow(load: (app: CompiledApp) => Promise<void>): void {
    this.#load = load;
    this.#begin();
  }

  #watch(path: string): void {
    this.#paths.add(path);
    const folder = dirname(path);
    if (this.#watchers.has(folder)) return;
    const watcher = watch(folder, (_, name) => this.#changed(join(folder, name ?? '')));
    this.#watchers.set(
      folder,
      watcher.on('error', () => this.#watchers.delete(folder)),
    );
  }

  #changed(path: string): void {
    // What mends a broken app may be a file that it could not import.
    if (!this.#paths.has(path) && !(this.#isBroken && /\.([cm]?[jt]s|json)$/.test(path))) return;
    clearTimeout(this.#timer);
    this.#timer = setTimeout(() => {
      this.#turn = this.#turn.then(() => this.#reload());
    }, quietMs);
  }

  async #reload(): Promise<void> {
    try {
      await this.#load(await this.compile());
      this.#isBroken = false;
      note(`reloaded ${this.#file}`);
    } catch (error) {
      this.#isBroken = true;
      note(`slotmesh: ${messageOf(error)}; the old code runs on`);
    }
  }
}
