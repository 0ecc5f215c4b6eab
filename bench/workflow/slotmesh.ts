import { Mesh } from '../harness/mesh.ts';
import type { OpenShop } from './orders.ts';

export function slotmeshOf(nodes: number): OpenShop {
  return async (servers) => {
    const mesh = await Mesh.found(servers, { app: 'checkout', nodes });
    const { Place, stock, accounts } = mesh.app;
    return {
      software: `Slotmesh, ${nodes === 1 ? '1 node, one disk' : `${nodes} nodes, two disks`}`,
      place: (order) => mesh.client.request(Place, order),
      totals: async () => [...(await mesh.totals(stock)), ...(await mesh.totals(accounts))],
    };
  };
}
