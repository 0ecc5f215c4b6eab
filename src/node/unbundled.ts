import { existsSync } from 'node:fs';
import { SlotmeshError } from '../base/errors.ts';
import { packageFile } from '../base/installation.ts';

/** A client can be bundled. A node or a member cannot: they load the package's own files and dependencies as they run. */
export function refuseBundle(what: string): void {
  // A CommonJS bundle has no URL.
  if (import.meta.url && existsSync(packageFile('dist/node/threads/membership-worker.js'))) return;
  throw new SlotmeshError(
    'BAD_SETTING',
    `${what} cannot run from a bundle; mark "slotmesh" as external, as with esbuild's --external:slotmesh, and install it beside the bundle`,
  );
}
