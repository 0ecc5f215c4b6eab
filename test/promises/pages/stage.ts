import type { SimulatedCluster } from '../../simulator/cluster.ts';
import { SimulatedGateways } from '../../simulator/pages.ts';
import type { Stage } from '../features/stage.ts';
import type { PageStage } from './page-load.ts';

/** With `isThrottled`, pages meet their subject's limits all the time. */
export function pageStageOf(cluster: SimulatedCluster, stage: Stage, isThrottled: boolean): PageStage {
  const gateways = new SimulatedGateways(cluster, isThrottled ? { rate: 40, inFlight: 3 } : {});
  return {
    ...stage,
    grant: (subject, rules, lifeMs) => gateways.token(subject, rules, lifeMs),
    async open(token) {
      const { web, endpoint } = await gateways.open({ token });
      return { web, drop: () => endpoint.resetLinks(), vanish: () => endpoint.crash({ reset: false }) };
    },
  };
}
