import { SlotmeshError } from '../base/errors.ts';

/** Waits for the import of a client library that is not installed with Slotmesh. */
export async function peer<Module>(loading: Promise<Module>, neededBy: string, packages: string): Promise<Module> {
  try {
    return await loading;
  } catch (error) {
    if ((error as NodeJS.ErrnoException).code !== 'ERR_MODULE_NOT_FOUND') throw error;
    throw new SlotmeshError(
      'BAD_SETTING',
      `${neededBy} needs its client; beside slotmesh, run: npm install ${packages}`,
    );
  }
}
