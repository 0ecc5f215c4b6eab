/*
 * Failover without a quiet period. A owns a slot and B is its other in-sync copy. The keeper takes A for crashed, though
 * only its links may have been reset. A's lease from the keeper runs throughout, which is the worst case, so the fence at
 * B must protect reads as well as writes. Any step may wait for any length of time, and B may restart.
 *
 * Claim: a read that A answers has every write that was acknowledged before it ran, and so has B once it serves.
 */
#define READ_LEASE 2
#define END 6

#define READ_UNCONFIRMED 1
#define TAKE_EARLIER_PROBE 2
#define LEASE_FROM_ANSWER 3
#define ANSWER_AFTER_FENCE 4
#define HEIR_DOES_NOT_WAIT 5
#define RESTART_FORGETS 6

byte fault, time;
bool isDown, isFenced, isServing;

/* A's probe of B. `isLater` says that it was sent after the read that waits. */
mtype = { none, asked, answered };
mtype probe = none;
bool isLater;

/* Sets of writes, as bits. */
byte acknowledged, record, copyAtB;
bool isCopied;

#define HAS_ALL(state) ((acknowledged & ~(state)) == 0)

proctype clock() {
  do :: d_step { time < END -> time++ } od
}

proctype keeper() {
  isDown = true
}

/* It never learns that it was declared down. */
proctype a() {
  byte sent, until, state;
  bool isReading, wasCurrent;
  do
  :: d_step { probe == none -> probe = asked; sent = time; isLater = isReading }
  :: d_step { probe == answered ->
       until = (fault == LEASE_FROM_ANSWER -> time : sent) + READ_LEASE; probe = none; sent = 0;
       if
       :: isReading && (isLater || fault == TAKE_EARLIER_PROBE) -> assert(wasCurrent); isReading = false
       :: else
       fi }
  :: d_step { time < until || fault == READ_UNCONFIRMED -> assert(HAS_ALL(state)) }
  /* Without a read lease it reads all the same, and holds the answer back. */
  :: d_step { !isReading -> isReading = true; isLater = false; wasCurrent = HAS_ALL(state) }
  :: d_step { record == 0 && state < 3 -> record = state + 1; state = state | record }
  :: d_step { record != 0 && isCopied -> acknowledged = acknowledged | record; record = 0; isCopied = false }
  od
}

proctype b() {
  byte until, state;
  do
  :: d_step { record != 0 && !isCopied && !isFenced -> copyAtB = copyAtB | record; isCopied = true }
  :: d_step { probe == asked && (!isFenced || fault == ANSWER_AFTER_FENCE) -> probe = answered; until = time + READ_LEASE }
  :: d_step { !isServing -> until = (fault == RESTART_FORGETS -> 0 : time + READ_LEASE) }
  :: d_step { isDown && !isFenced -> isFenced = true }
  :: d_step { isFenced && !isServing && (time >= until || fault == HEIR_DOES_NOT_WAIT) -> isServing = true; state = copyAtB }
  :: d_step { isServing -> assert(HAS_ALL(state)) }
  :: d_step { isServing -> state = state | 4; acknowledged = acknowledged | 4 }
  od
}

init {
  c_code { now.fault = atoi(getenv("FAULT")); };
  atomic { run clock(); run keeper(); run a(); run b() }
}
