import { expect, test } from 'vitest';
import { FailureDetector } from '../../src/leases/failure-detector.ts';
import { leaseOf } from '../../src/leases/lease.ts';
import { periodsAt } from '../../src/leases/periods.ts';
import { paceOf } from '../../src/topology/topology.ts';
import { Scheduler, SimulatedClock } from '../simulator/clock.ts';

const periods = periodsAt(1);

test("a lease ends within one lease of the keeper's last confirmation, however late it is granted", async () => {
  const scheduler = new Scheduler();
  const detector = new FailureDetector(new SimulatedClock(scheduler), periods);
  detector.confirm(0);
  await scheduler.run(500);
  const grant = { incarnation: 'life', epoch: 1, lengthMs: detector.grant('life', periods) };
  expect(leaseOf(grant, 500).untilMs).toBe(periods.leaseMs);
  await scheduler.run(100);
  expect(detector.holdsLease(periods)).toBe(false);
});

test('a new keeper allows for the longest lease that an earlier one can have granted', () => {
  const detector = new FailureDetector(new SimulatedClock(new Scheduler()), periodsAt(5));
  detector.confirm(0);
  detector.grant('life', periods);
  expect(detector.quietEndsMs('life')).toBe(periodsAt(5).quietMs);
});

test("periods lengthen with the cluster's size, so the keeper's load is bounded", () => {
  const renewalsPerSecond = (size) => (size * 1000) / periodsAt(paceOf(Array(size).fill({ host: 'a' }))).renewalMs;
  expect([200, 1000, 10_000].map(renewalsPerSecond)).toEqual([1000, 1000, 1000]);
});

test('and with the members that take turns on one core', () => {
  const onHost = (host, count, cores) => Array(count).fill({ host, cores });
  const clusters = [
    onHost('a', 16, 2),
    onHost('a', 64, 2),
    [...onHost('a', 16, 2), ...onHost('b', 16, 2)],
    onHost('a', 64, 0),
  ];
  expect(clusters.map(paceOf)).toEqual([1, 4, 1, 1]);
});
