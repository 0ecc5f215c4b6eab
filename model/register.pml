/*
 * The register of src/agreement: rivals take it and set values, each of which may add or drop a voter.
 *
 * A value is its voters and the set of changes that it contains, both as bits. A message and its answer are one step
 * at the voter, taken at any time or never, which covers delay and loss. Voters save before they answer, so a restart
 * is a delay too. Patience is left out: it only ever refuses.
 *
 * Claims: agreed values form one history, and a renewal fails if a rival had taken over before it began.
 */
#define NODES 3
#define SETS 3 /* In all tenures together, not counting the write-back that opens each. */

#define ACCEPT_BELOW_PROMISE 1
#define NO_WRITE_BACK 2
#define STALE_VOTERS 3
#define MANY_VOTERS_AT_ONCE 4
#define RENEW_UNCHECKED 5

#define BIT(n) (1 << (n))
#define COUNT(set) (((set) & 1) + ((set) >> 1 & 1) + ((set) >> 2 & 1))
#define MAJORITY(some, set) (2 * COUNT((some) & (set)) > COUNT(set))

byte fault, first;

/* By voter. `stamp` orders accepted values: ballot * 4 + sequence. */
byte promised[NODES], stamp[NODES], voters[NODES], history[NODES];

byte sets, agreed, newestTenure;

inline agree() {
  assert((changes & agreed) == agreed || (changes & agreed) == changes);
  agreed = agreed | changes
}

inline prepare(n) {
  (asked & ~heard & BIT(n)) && ballot > promised[n] ->
  promised[n] = ballot;
  heard = heard | BIT(n);
  if
  :: stamp[n] > latest -> latest = stamp[n]; next = voters[n]; changes = history[n]
  :: else
  fi
}

inline accept(n) {
  ((asked | next) & ~heard & BIT(n)) && (ballot >= promised[n] || fault == ACCEPT_BELOW_PROMISE) ->
  promised[n] = ballot; stamp[n] = ballot * 4 + sequence; voters[n] = next; history[n] = changes;
  heard = heard | BIT(n)
}

/* Promises only rise, so a voter that grants a renewal would have granted it when it began: one step is enough. */
#define GRANTS(n) ((ballot >= promised[n] || fault == RENEW_UNCHECKED) << (n))
#define RENEWS MAJORITY(GRANTS(0) | GRANTS(1) | GRANTS(2), asked)

inline startFrom(n) {
  latest = stamp[n]; asked = voters[n]; next = asked; changes = history[n]
}

/* One ballot. It starts from what any voter holds, which also covers the next try of a rival that met other voters. */
proctype rival(byte ballot) {
  byte sequence, latest, asked, next, changes, heard;

  if
  /* The first ballot's tenure has begun. */
  :: atomic { ballot == 1 -> asked = first; next = first; goto holding }
  :: d_step { ballot > 1 && voters[0] -> startFrom(0) }
  :: d_step { ballot > 1 && voters[1] -> startFrom(1) }
  :: d_step { ballot > 1 && voters[2] -> startFrom(2) }
  fi;
  do
  :: d_step { prepare(0) }
  :: d_step { prepare(1) }
  :: d_step { prepare(2) }
  :: atomic { MAJORITY(heard, asked) && (next == asked || fault == STALE_VOTERS) ->
       asked = next; latest = 0; heard = (fault == NO_WRITE_BACK -> next : 0); break }
  od;
setting:
  do
  :: d_step { accept(0) }
  :: d_step { accept(1) }
  :: d_step { accept(2) }
  :: d_step { sequence > 0 && newestTenure > ballot -> assert(!RENEWS) }
  :: atomic { MAJORITY(heard, asked) && MAJORITY(heard, next) ->
       agree();
       newestTenure = (ballot > newestTenure -> ballot : newestTenure);
       asked = next; heard = 0; break }
  od;
holding:
  do
  :: d_step { newestTenure > ballot -> assert(!RENEWS) }
  :: atomic { sets < SETS ->
       changes = changes | BIT(sets);
       sets++;
       sequence++;
       if
       :: skip
       :: next != BIT(0) -> next = next ^ BIT(0)
       :: next != BIT(1) -> next = next ^ BIT(1)
       :: next != BIT(2) -> next = next ^ BIT(2)
       :: fault == MANY_VOTERS_AT_ONCE -> next = BIT(ballot - 1)
       fi;
       goto setting }
  od
}

init {
  c_code { now.fault = atoi(getenv("FAULT")); };
  atomic {
    if :: first = 1 :: first = 3 :: first = 7 fi;
    voters[0] = first;
    voters[1] = (first & 2 -> first : 0);
    voters[2] = (first & 4 -> first : 0);
    run rival(1); run rival(2); run rival(3)
  }
}
