import type { Servers } from '../harness/servers.ts';
import { type CrowdFigures, type CrowdOrder, runCrowd } from './crowd.ts';
import { type FloodFigures, type FloodOrder, runFloods } from './flood.ts';
import { type RequestsFigures, type RequestsOrder, runRequests } from './requests.ts';

export type WebOrder = CrowdOrder | RequestsOrder | FloodOrder;

export interface WebFigures {
  crowd: CrowdFigures;
  requests: RequestsFigures;
  flood: FloodFigures;
}

export function runPart(servers: Servers, order: WebOrder): Promise<WebFigures[WebOrder['part']]> {
  if (order.part === 'crowd') return runCrowd(servers, order);
  return order.part === 'requests' ? runRequests(servers, order) : runFloods(servers, order);
}
