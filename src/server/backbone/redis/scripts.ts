import { createHash } from 'node:crypto';
import { readdirSync, readFileSync } from 'node:fs';

export interface Script {
  readonly source: string;
  readonly sha: string;
}

const folder = new URL('lua/', import.meta.url);
const read = (file: string): string => readFileSync(new URL(file, folder), 'utf8');
const prelude = read('prelude.lua');

/** The files of lua/ by name, each with the prelude put in after its flags. */
export const SCRIPTS: ReadonlyMap<string, Script> = new Map(
  readdirSync(folder)
    .filter((file) => file !== 'prelude.lua')
    .map((file) => {
      const source = read(file).replace(/^(?:#!.*\n)?/, (flags) => flags + prelude);
      return [file.replace('.lua', ''), { source, sha: createHash('sha1').update(source).digest('hex') }];
    }),
);
