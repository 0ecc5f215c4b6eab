import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { systemClock } from '../../src/base/system.ts';
import { keepBeating, newPulse, watch } from '../../src/node/threads/watchdog.ts';

beforeEach(() => void vi.useFakeTimers());
afterEach(() => void vi.useRealTimers());

test('a thread is called stuck only once it has not beaten for the whole limit', () => {
  const pulse = newPulse();
  const onStuck = vi.fn();
  const stopBeating = keepBeating(pulse, 20_000);
  watch(systemClock, pulse, 20_000, onStuck);
  vi.advanceTimersByTime(60_000);
  stopBeating();
  vi.advanceTimersByTime(19_750);
  expect(onStuck).not.toHaveBeenCalled();
  vi.advanceTimersByTime(250);
  expect(onStuck).toHaveBeenCalledOnce();
});

test('time for which the whole process was stopped does not count', () => {
  let nowMs = 0;
  const onStuck = vi.fn();
  watch({ ...systemClock, now: () => nowMs }, newPulse(), 20_000, onStuck);
  nowMs += 3_600_000;
  vi.advanceTimersToNextTimer();
  expect(onStuck).not.toHaveBeenCalled();
});
