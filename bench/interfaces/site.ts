import { type Apps, type Founding, Mesh } from '../harness/mesh.ts';
import { freePorts, loopback, type Servers } from '../harness/servers.ts';
import { Gateway } from './gateway.ts';
import type { Site } from './interface.ts';

/** A cluster whose first node serves HTTP. */
export async function foundSite<Name extends keyof Apps = 'workloads'>(
  servers: Servers,
  founding: Pick<Founding<Name>, 'app' | 'isEmbedded'> = {},
): Promise<Site & { readonly mesh: Mesh<Apps[Name]> }> {
  const port = (await freePorts(1))[0]!;
  const flags = (index: number): string[] => (index === 0 ? ['--http', `${loopback}:${port}`] : []);
  const mesh = await Mesh.found(servers, { ...founding, flags });
  return { mesh, gateway: new Gateway(port, await mesh.output(['token'])), folder: servers.folder };
}
