import { until as poll } from '../../../bench/harness/servers.ts';

/** Far longer than anything takes on a busy machine, and shorter than a test may, so that a failure says what was awaited. */
const patienceMsDefault = 45_000;

/** Tries until `attempt` neither throws nor gives `false` or `undefined`. */
export function until<Value>(
  what: string,
  attempt: () => Value | false | undefined | Promise<Value | false | undefined>,
  patienceMs = patienceMsDefault,
): Promise<Value> {
  const defined = async (): Promise<Value | false> => {
    const value = await attempt();
    return value === undefined ? false : value;
  };
  return poll(what, defined, { patienceMs });
}
