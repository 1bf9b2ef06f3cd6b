import type { LeaseRole } from '../kernel/leases.js';
import { nearestName, quote } from '../contract/text.js';
import type { Candidate } from '../controllers/assemble.js';
import { canonicalName, GO_CONTROLLER_NAMES } from '../controllers/names.js';
import type { MigrationConfig } from './migration-config.js';
import { UsageError } from './usage-error.js';

const COMPONENT = 'cloud-controller-manager';

type Named = Omit<Candidate, 'build'>;

export interface Placement {
  /** The controllers that run, by the names they were registered with, and the Lease that each runs under. */
  readonly running: ReadonlyMap<string, LeaseRole>;
  readonly warnings: readonly string[];
}

function checkRegistered(names: readonly string[]): void {
  for (const [index, name] of names.entries()) {
    if (!/^[a-z\d][a-z\d.-]*$/.test(name)) {
      throw new TypeError(`controllers: name ${quote(name)} with lower-case letters, digits and hyphens`);
    }
    if (names.findIndex((other) => canonicalName(other) === canonicalName(name)) < index) {
      throw new TypeError(`controllers: the name ${quote(name)} is taken`);
    }
  }
}

/** As in Go, the first mention of a controller decides, and a star covers the others that are on by default. */
export function isSelected({ name, offByDefault }: Named, selection: readonly string[]): boolean {
  const mention = selection.find((item) => canonicalName(item.replace(/^-/, '')) === canonicalName(name));
  return mention === undefined ? selection.includes('*') && !offByDefault : !mention.startsWith('-');
}

function checkSelection(selection: readonly string[], registered: readonly string[]): string[] {
  const known = [...registered, ...GO_CONTROLLER_NAMES];
  const warnings: string[] = [];
  for (const item of selection.filter((entry) => entry !== '*')) {
    const typed = item.replace(/^-/, '');
    const isAmong = (names: readonly string[]): boolean =>
      names.map(canonicalName).includes(canonicalName(typed));
    if (!isAmong(known)) {
      const nearest = nearestName(typed.slice(0, 100), known);
      throw new UsageError(`--controllers: ${quote(typed)} is unknown; the nearest known name is ${nearest}`);
    }
    if (typed === item && !isAmong(registered)) {
      warnings.push(`--controllers asks for ${typed}, which this binary lacks; another manager must run it`);
    }
  }
  return warnings;
}

/** Decides from --controllers and the migration rules (KEP-2436) what runs, and under which Lease. */
export function placeControllers(
  candidates: readonly Named[],
  selection: readonly string[],
  migration: MigrationConfig | undefined,
): Placement {
  const registered = candidates.map(({ name }) => name);
  checkRegistered(registered);
  const warnings = checkSelection(selection, registered);
  const leaders = migration?.controllerLeaders ?? [];
  const isOurs = (component: string): boolean => component === '*' || component === COMPONENT;

  const running = new Map<string, LeaseRole>();
  for (const { name } of candidates.filter((candidate) => isSelected(candidate, selection))) {
    const component = leaders.find((leader) => canonicalName(leader.name) === canonicalName(name))?.component;
    if (component === undefined) running.set(name, 'main');
    else if (isOurs(component)) running.set(name, 'migration');
    else warnings.push(`${name} does not run here: the migration configuration gives it to ${component}`);
  }

  const started = [...running.keys()].map(canonicalName);
  const stranded = leaders.filter(
    ({ name, component }) => isOurs(component) && !started.includes(canonicalName(name)),
  );
  if (stranded.length > 0 && [...running.values()].includes('migration')) {
    const names = [...new Set(stranded.map(({ name }) => name))].join(', ');
    warnings.push(
      `These controllers WILL RUN NOWHERE while this manager holds the Lease ${migration?.leaderName}: ${names}. ` +
        'The migration configuration gives them to this component, which does not run them. ' +
        'Take them out of the configuration of every manager, and run them elsewhere',
    );
  }
  if (running.size === 0)
    warnings.push('No controller is left to run, so this manager takes no Lease and stays idle');
  return { running, warnings };
}
