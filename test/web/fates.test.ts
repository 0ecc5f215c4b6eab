import fc from 'fast-check';
import { expect, test } from 'vitest';
import { type Fate, fateOf, forgetBelow, noteFate, type Session, sessions } from '../../src/engine/sessions/state.ts';
import { answerLost } from '../../src/wire/session.ts';

const fates: Fate[] = [
  [1, 'say', 'r1', 100_000],
  [1, 'say', 'r1', 70_000],
  [1, 'say', 'r1', 'given'],
  [1, 'say', 'r2', 100_000],
  [1, 'who', 'r1', 100_000],
  [2, 'say', 'r1', 100_000],
  { code: 'FORBIDDEN', message: 'no' },
  null,
];

test('a session that notes numbers in ranges knows the fate of each that may come again, and of none that it skipped', () => {
  const step = fc.record({
    gap: fc.constantFrom(1, 1, 1, 2),
    fate: fc.oneof(fc.constant(fates[0]), fc.constantFrom(...fates)),
    unanswered: fc.nat(20),
  });
  fc.assert(
    fc.property(fc.array(step, { maxLength: 40, size: 'max' }), (steps) => {
      const session = sessions.state!() as Session;
      const noted = new Map<number, Fate>();
      let [last, lowWatermark] = [0, 0];
      for (const { gap, fate, unanswered } of steps) {
        last += gap;
        lowWatermark = Math.max(lowWatermark, last - unanswered);
        forgetBelow(session, lowWatermark, 0);
        noteFate(session, last, 0, fate);
        noted.set(last, fate);
        for (let number = lowWatermark; number <= last; number++)
          expect(fateOf(session, number)).toEqual(noted.has(number) ? noted.get(number) : answerLost);
      }
      forgetBelow(session, last + 1, 0);
      expect([session.latest, session.earlier?.length ?? 0]).toEqual([null, 0]);
    }),
    { seed: 19 },
  );
});
