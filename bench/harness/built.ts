// The built package, which is what the benchmark runs.
import { fileURLToPath } from 'node:url';

/** This file runs both from bench/harness and, compiled, from bench/dist/harness. */
const root = import.meta.url.slice(0, import.meta.url.lastIndexOf('/bench/'));

export function pathOf(fromRoot: string): string {
  return fileURLToPath(`${root}/${fromRoot}`);
}

export const commandFile = pathOf('dist/cli/main.js');

/** An entry point by its path within dist. */
export function importBuilt<Module>(path: string): Promise<Module> {
  return import(`${root}/dist/${path}`);
}

/** A TypeScript file for which `slotmesh` is the built package, as it is for an app on a node. */
export async function importSource<Module>(file: string): Promise<Module> {
  const { createJiti } = await import('jiti');
  const jiti = createJiti(import.meta.url, { alias: { slotmesh: pathOf('dist/index.js') } });
  // jiti hands out a proxy, which would cost time at each use of an export.
  return { ...(await jiti.import<Module>(file)) };
}
