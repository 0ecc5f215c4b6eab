import { randomUUID } from 'node:crypto';
import { relative } from 'node:path';
import { type App, isApp } from '../../app/app.ts';
import { messageOf } from '../../base/errors.ts';
import { mapStackTraces } from './app-stacks.ts';
import { badApp, ownModules } from './build-app.ts';
import type { CompiledApp } from './compile-app.ts';

/** Runs the app's top level, afresh at each call. Fails with one line, as `BAD_APP`. */
export async function evaluateApp({ file, code, sources }: CompiledApp): Promise<App> {
  const name = `slotmesh-app:${randomUUID()}`;
  const named = `${code}\n//# sourceURL=${name}\n`;
  mapStackTraces(name, code);
  let exported: { default?: unknown } | undefined;
  try {
    exported = (await import(`data:text/javascript;base64,${Buffer.from(named).toString('base64')}`)).default;
  } catch (error) {
    const cause = Object.entries(ownModules)
      .reduce((text, [entry, url]) => text.replace(url, entry), messageOf(error))
      .replace(/data:text\/javascript;base64,[\w+/=]+/g, file);
    throw badApp(file, `${placeOf(error, sources)}${cause}`);
  }
  // CommonJS that was compiled from an ES module has its default one level down.
  const app = [exported, exported?.default].find(isApp);
  if (!app) throw badApp(file, 'its default export is not an app; end it with: export default defineApp({ units })');
  return app;
}

/** The innermost line of the app's own files that led to the error. */
function placeOf(error: unknown, sources: readonly string[]): string {
  for (const frame of String((error as Error | undefined)?.stack).split('\n')) {
    const source = sources.find((path) => frame.includes(`${path}:`));
    if (source) return `${relative('.', source)} line ${/:(\d+):\d+\)?$/.exec(frame)?.[1]}: `;
  }
  return '';
}
