import type { Workload } from '../bench/workload.ts';
import { authWorkloads } from './auth.ts';
import { bursts } from './burst.ts';
import { bystanders } from './bystander.ts';
import { changeFeeds } from './changes.ts';
import { clientFx } from './client-fx.ts';
import { clusterEvents } from './cluster.ts';
import { clusterWrites } from './cluster-writes.ts';
import { compression, transports } from './transports.ts';
import { edgeWorkloads } from './edge.ts';
import { firehose } from './firehose.ts';
import { fx, fxExact, fxTls } from './fx.ts';
import { growths } from './growth.ts';
import { http } from './http.ts';
import { idle } from './idle.ts';
import { ingress } from './ingress.ts';
import { largePatches } from './patch-large.ts';
import { queries } from './queries.ts';
import { rooms } from './rooms.ts';
import { counter, patch, requests } from './round-trips.ts';
import { scaleRooms } from './scale-rooms.ts';
import { scaleWrites } from './scale-writes.ts';
import { sparse } from './sparse.ts';
import { sparseLarge } from './sparse-large.ts';
import { sweep } from './sweep.ts';
import { textFanOut } from './text.ts';
import { transactions } from './transactions.ts';
import { workersOnRooms } from './workers.ts';
import { writeCosts } from './write-cost.ts';

/** In the order they run. */
export const workloads: readonly Workload[] = [
  ...bursts,
  fx,
  fxExact,
  fxTls,
  ...rooms,
  ingress,
  ...clientFx,
  ...authWorkloads,
  transports,
  ...textFanOut,
  ...compression,
  firehose,
  ...writeCosts,
  ...sparse,
  sparseLarge,
  sweep,
  patch,
  ...largePatches,
  counter,
  ...queries,
  ...transactions,
  ...changeFeeds,
  ...requests,
  http,
  ...clusterEvents,
  ...clusterWrites,
  ...scaleWrites,
  ...scaleRooms,
  ...edgeWorkloads,
  ...workersOnRooms,
  idle,
  ...growths,
  ...bystanders,
];
