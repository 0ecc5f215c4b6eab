export { type App, type AppOptions, defineApp } from './app/app.ts';
export { type BigList, list } from './app/big-list.ts';
export { type BigMap, map } from './app/big-map.ts';
export { type CounterOptions, counter } from './app/built-in/counter.ts';
export { type DedupeOptions, dedupe } from './app/built-in/dedupe.ts';
export type { Ranked } from './app/built-in/ranked-heap.ts';
export { type Allowance, type RateLimiterOptions, rateLimiter } from './app/built-in/rate-limiter.ts';
export type { RateLimit } from './app/built-in/token-bucket.ts';
export { type TopKOptions, topK } from './app/built-in/top-k.ts';
export type { Context, EmitOptions, Fetched, Frozen, HandlerLog, QueryContext } from './app/context.ts';
export type { ScheduleOptions } from './app/cron.ts';
export { type AnyEvent, type EventOptions, type EventType, event, type Key, type Picker } from './app/event.ts';
export type { AnyIndexes, Bound, Indexes, IndexScalar, IndexValue } from './app/indexes.ts';
export type { Backoff, PolicyOptions } from './app/policy.ts';
export { type Schedule, schedule } from './app/schedule.ts';
export { type Topic, type TopicOptions, topic } from './app/topic.ts';
export {
  type FailedHandler,
  type Handler,
  type Query,
  type Unit,
  type UnitDefinition,
  type UnitOptions,
  unit,
} from './app/unit.ts';
export type { Period } from './app/windows/grid.ts';
export { type Join, type JoinOptions, join } from './app/windows/join.ts';
export { type OpenWindow, type Window, type WindowOptions, window } from './app/windows/window.ts';
export type { CloseContext, EventContext, WindowContext } from './app/windows/window-context.ts';
export type { EventTimeOptions } from './app/windows/windowing.ts';
export type { LateContext } from './app/workflows/handlers.ts';
export type { Run, RunStatus, RunStep, StepKind } from './app/workflows/record.ts';
export type { StepAttempt, Work } from './app/workflows/work.ts';
export { type Workflow, type WorkflowOptions, workflow } from './app/workflows/workflow.ts';
export { type ErrorCode, type Outcome, PermanentError, SlotmeshError } from './base/errors.ts';
export { limits } from './base/limits.ts';
export type { Log } from './base/world.ts';
export type { Admin } from './client/admin.ts';
export type { CancelOptions, Client } from './client/client.ts';
export { closeWindows } from './client/close-windows.ts';
export { type ConnectOptions, connect } from './client/connect.ts';
export type { ListOptions } from './client/dead-letters.ts';
export type { WaitOptions } from './client/deadline.ts';
export type { AppBundle, Deployed, DeployOptions } from './client/deploying.ts';
export type { Erased, EraseOptions } from './client/erasing.ts';
export type { GrantedKeys, GrantOptions } from './client/grant.ts';
export type { CountOptions, SelectOptions } from './client/index-query.ts';
export type { KeyFailureOptions } from './client/key-failures.ts';
export type { CallOptions, SendAllOptions } from './client/posting.ts';
export type { Publication, SubscribeOptions } from './client/publication.ts';
export type { Named } from './client/reading.ts';
export type { SetOptions } from './client/repairing.ts';
export type { RestoredStates, RestoreStatesOptions, SnapshotReader } from './client/restore-states.ts';
export type { Selected } from './client/select.ts';
export { SendAllError, type SendAllItems } from './client/send-all-error.ts';
export type { RestoreOptions, SnapshotPart } from './client/snapshot.ts';
export type {
  ClusterStatus,
  DirectoryRecord,
  HotKey,
  NodeRecord,
  NodeStatus,
  Survivors,
  Whereabouts,
} from './client/status.ts';
export type { Filter, Resources } from './directory/records.ts';
export type { EtcdOptions } from './node/etcd-options.ts';
export { type DirectoryMember, type JoinDirectoryOptions, joinDirectory } from './node/join-directory.ts';
export type { LogLevel } from './node/log.ts';
export type { NodeOptions } from './node/options.ts';
export { type EmbeddedNode, startNode } from './node/start-node.ts';
export type { Command } from './topology/change.ts';
export type { Release } from './topology/releases.ts';
export type { MemberState, Settings, Topology } from './topology/topology.ts';
export type { AppOutline, DeadLetter, EventOutline } from './wire/calls.ts';
export type { ErasedCounts } from './wire/erasure.ts';
export type { FeedState, FeedStatus, Holdup } from './wire/event-time.ts';
export type { LetterFilter } from './wire/letter-filter.ts';
export type { PendingTimer, Repaired } from './wire/repair.ts';
