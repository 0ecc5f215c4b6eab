import { fileURLToPath } from 'node:url';
import { createJiti } from 'jiti';

/** This file runs from bench/dist/nexmark. */
const pathOf = (fromRoot: string): string => fileURLToPath(new URL(`../../../${fromRoot}`, import.meta.url));

/** Loads the queries from source, as a node loads an app, runs them and exits. */
export async function nexmark(args: readonly string[]): Promise<never> {
  const jiti = createJiti(import.meta.url, { alias: { slotmesh: pathOf('dist/index.js') } });
  const { run } = await jiti.import<typeof import('./measure.ts')>(pathOf('bench/nexmark/measure.ts'));
  await run(args);
  process.exit();
}
