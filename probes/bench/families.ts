// A family is a set of workloads that are run and published together.
import type { SystemUnderTest } from '../servers/system-under-test.ts';
import type { Workload } from './workload.ts';

export function familyOf({ name, family }: Workload): string {
  return family ?? name.split('-')[0]!;
}

/** The servers that a workload is measured on, and their variants. `chosen` is what `--server` names, if anything. */
export function systemsFor(
  workload: Workload,
  all: readonly SystemUnderTest[],
  chosen?: readonly SystemUnderTest[],
): SystemUnderTest[] {
  const hasReleasedTarget = workload.targets.some(({ over, under }) => (over ?? under) === 'released');
  return (chosen ?? all.filter(({ name }) => name !== 'released' || hasReleasedTarget))
    .filter(({ dialect, isOnlyWhereListed }) => workload.servers?.includes(dialect) ?? !isOnlyWhereListed)
    .flatMap((each) => workload.variantsOf?.(each) ?? each);
}
