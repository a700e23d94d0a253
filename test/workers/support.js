import { once } from 'node:events';
import { readdirSync, readFileSync } from 'node:fs';
import { request } from 'node:http';
import { text } from 'node:stream/consumers';
import { temporaryFolder } from '../support/folders.js';
import { connect } from '../support/nodes.js';
import { spawnNode } from '../support/processes.js';
import { until } from '../support/wait.js';

/** Lets anybody in, under the token as the id, with the number of the worker that checked the login. */
export const OPEN_AUTH = `
  auth: ({ token, request }) =>
    token ? { id: token, worker: Number(process.env.MILLRACE_WORKER), address: request.address } : null,
  admin: ({ user }) => user.id === 'root',`;

/** A folder whose config file has `options`, after the statements in `prelude`. */
export function folderWith(options, prelude = '') {
  return temporaryFolder({ 'millrace.config.mjs': `${prelude}\nexport default { ${options} };` });
}

/** Runs `millrace start --workers` on a free port. The result also has `cwd`. */
export async function startWorkers({ count = 2, args = [], cwd = folderWith(OPEN_AUTH), ...options } = {}) {
  const primary = await spawnNode(['--port', '0', '--workers', String(count), ...args], { cwd, ...options });
  return Object.assign(primary, { cwd });
}

/** One client on each worker, in the order of their numbers. It needs `OPEN_AUTH`. */
export async function connectToEach(primary, count = 2, token = 'ada') {
  const clients = Array.from({ length: count });
  await until(async () => {
    const client = await connect(primary, { token });
    if (clients[client.user.worker - 1]) await client.close();
    else clients[client.user.worker - 1] = client;
    return clients.every(Boolean);
  });
  return clients;
}

/** The ids of the running workers' processes, by number. */
export function pidsOf({ child: { pid } }) {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').match(/\d+/g) ?? [];
  const numberOf = (child) => /MILLRACE_WORKER=(\d+)/.exec(readOrEmpty(`/proc/${child}/environ`))?.[1];
  return Object.fromEntries(children.map((child) => [numberOf(child), Number(child)]).filter(([number]) => number));
}

export function isRunning(pid) {
  return /^State:\s+[^ZX\s]/m.test(readOrEmpty(`/proc/${pid}/status`));
}

/** The TCP ports and the Unix sockets that a process listens on. */
export function listenersOf(pid) {
  const rows = (table) =>
    readOrEmpty(`/proc/net/${table}`)
      .split('\n')
      .map((row) => row.trim().split(/\s+/));
  const inodes = readdirSync(`/proc/${pid}/fdinfo`).map(
    (fd) => /^ino:\s+(\d+)/m.exec(readOrEmpty(`/proc/${pid}/fdinfo/${fd}`))?.[1],
  );
  const tcp = [...rows('tcp'), ...rows('tcp6')].filter((row) => row[3] === '0A' && inodes.includes(row[9]));
  const unix = rows('unix').filter((row) => row[3] === '00010000' && inodes.includes(row[6]));
  return [...tcp.map((row) => parseInt(row[1].split(':')[1], 16)), ...unix.map((row) => row[7])];
}

function readOrEmpty(path) {
  try {
    return readFileSync(path, 'utf8');
  } catch {
    return '';
  }
}

/** An HTTP request on a connection of its own, so that requests in a row reach the workers in turn. */
export async function ask({ url }, path, { token, method = 'GET', body } = {}) {
  const headers = { ...(token && { authorization: `Bearer ${token}` }), 'content-type': 'application/json' };
  const signal = AbortSignal.timeout(3000);
  const asking = request(url.replace(/^ws/, 'http') + path, { method, headers, agent: false, signal });
  const [response] = await once(asking.end(JSON.stringify(body)), 'response');
  const answer = await text(response);
  const isJson = response.headers['content-type']?.includes('json');
  return { status: response.statusCode, body: isJson ? JSON.parse(answer) : answer };
}

/** The body of /readyz, or nothing if the request was lost with a worker. */
export async function readiness(primary) {
  return (await ask(primary, '/readyz').catch(() => undefined))?.body;
}

export async function metricsOf(primary) {
  const samples = (await ask(primary, '/metrics', { token: 'root' })).body.matchAll(/^(\w\S*) (\S+)$/gm);
  return Object.fromEntries([...samples].map(([, series, value]) => [series, Number(value)]));
}

/** Kills a worker, and resolves once the primary has noticed. */
export async function killWorker(primary, number, signal = 'SIGKILL') {
  const pid = pidsOf(primary)[number];
  process.kill(pid, signal);
  await primary.waitFor('stderr', new RegExp(`"workerPid":${pid},`));
}

export function untilAllReady(primary) {
  return until(async () => {
    const { workers, bus } = (await readiness(primary)) ?? {};
    return bus === 'up' && workers.ready === workers.total;
  });
}
