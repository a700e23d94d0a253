// Installs what the bridges need into build/bridges, once for each version. The project depends on none of it.
import { cpSync, existsSync, mkdirSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { createRequire } from 'node:module';
import { join } from 'node:path';
import { installFromCondaForge } from '../../scripts/support/conda.js';
import { findProgram, root, say, ScriptError, succeeds } from '../../scripts/support/shell.js';

const KAFKA = '4.1.2';
const LIBRARIES = { pg: '8.23.1', kafkajs: '2.2.4', amqplib: '2.4.4' };

/** Gives the folder `name`, which `fill` has filled in this run or an earlier one. */
async function installed(name, fill) {
  const folder = join(root, 'build', 'bridges', name);
  const stamp = `${folder}.installed`;
  if (existsSync(stamp)) return folder;
  rmSync(folder, { recursive: true, force: true });
  await fill(folder);
  writeFileSync(stamp, '');
  return folder;
}

async function run(command) {
  if (!findProgram(command[0])) throw new ScriptError(`${command[0]} is missing: install it`);
  if (!(await succeeds(command))) throw new ScriptError(`${command[0]} failed: see above`);
}

async function fromCondaForge(name) {
  return join(await installed(name.replace('=', '-'), (folder) => installFromCondaForge(folder, [name])), 'bin');
}

/** Both give the folder of the programs. */
export const installPostgres = () => fromCondaForge('postgresql=18.6');
export const installRabbitMq = () => fromCondaForge('rabbitmq-server=4.2.5');

/** Gives the class path. */
export async function installKafka() {
  if (!findProgram('java')) throw new ScriptError('java is missing: install Java 17 or later');
  const folder = await installed(`kafka-${KAFKA}`, async (target) => {
    say(`installing Kafka ${KAFKA} into ${target}`);
    const artifact = (group, id, version) =>
      `<groupId>${group}</groupId><artifactId>${id}</artifactId><version>${version}</version>`;
    const dependencies = `<dependency>${artifact('org.apache.kafka', 'kafka_2.13', KAFKA)}</dependency>`;
    const project = `${artifact('millrace', 'bridges', '0')}<dependencies>${dependencies}</dependencies>`;
    mkdirSync(target, { recursive: true });
    writeFileSync(join(target, 'pom.xml'), `<project><modelVersion>4.0.0</modelVersion>${project}</project>`);
    await run(['mvn', '--batch-mode', '--quiet', '--file', join(target, 'pom.xml'), 'dependency:copy-dependencies']);
  });
  return join(folder, 'target', 'dependency', '*');
}

/** Copies the examples into an application that has Millrace and the libraries. Gives its `folder`, and its `require`. */
export async function installExamples() {
  const folder = await installed(Object.entries(LIBRARIES).flat().join('-'), async (target) => {
    mkdirSync(target, { recursive: true });
    writeFileSync(join(target, 'package.json'), JSON.stringify({ type: 'module', dependencies: LIBRARIES }));
    await run(['npm', 'install', '--prefix', target, '--no-audit', '--no-fund', '--ignore-scripts']);
    symlinkSync('../../../..', join(target, 'node_modules', 'millrace'));
  });
  cpSync(join(root, 'examples', 'bridges'), folder, { recursive: true });
  return { folder, require: createRequire(join(folder, 'package.json')) };
}
