import { CLOUD_CONTROLLERS, SERVICE_CONTROLLER } from '../../controllers/names.js';
import { nodeIsReady } from '../../controllers/service/nodes/node-predicates.js';
import { CLOUD_SETTINGS, SETTINGS, type Settings, settingsConflict } from '../../controllers/settings.js';
import { LEASE_SETTINGS, leaseConflict, type LeaseSettings } from '../../kube/lease/settings.js';
import {
  type ConflictCheck,
  defaultOf,
  type Setting,
  type SettingTable,
  type ValuesOf,
} from '../../util/settings.js';
import { boolean, duration, integer, list, string } from '../../util/value-types.js';
import type { FlagDefinitions, ManagerContext, Program } from '../options.js';
import { UsageError } from '../usage-error.js';
import { parseFlags } from './flag-parser.js';
import { FLAG_SECTIONS, FLAGS, type Flags } from './flags.js';
import { IGNORED_FLAGS, REFUSED_FLAGS } from './go-flags.js';

export interface CommandLine {
  readonly flags: Flags;
  readonly settings: Settings;
  /** Undefined without an election. */
  readonly lease: LeaseSettings | undefined;
  readonly authorFlags: ManagerContext['flags'];
  /** Flags that were given and have no effect. */
  readonly ignored: readonly string[];
}

type Binary = Pick<Program, 'flags' | 'servicesOnly'>;

const AUTHOR_TYPES = { string, boolean, integer: integer(), duration: duration(), list };

const byFlag = (...tables: SettingTable[]): SettingTable =>
  Object.fromEntries(
    tables.flatMap((table) => Object.entries(table)).map(([key, setting]) => [setting.flag ?? key, setting]),
  );

function builtInSections({ servicesOnly }: Binary): Record<string, SettingTable> {
  return { ...FLAG_SECTIONS, ...(!servicesOnly && { 'Node, route and orphan': CLOUD_SETTINGS }) };
}

/** An author may take over the name of a flag that has no effect in their binary. */
function authorFlagTable(definitions: FlagDefinitions, builtIn: SettingTable): SettingTable {
  const entries = Object.entries(definitions).map(([name, definition]): [string, Setting] => {
    const { type, description, default: fallback } = definition;
    if (!/^[a-z\d][a-z\d.-]+$/.test(name))
      throw new TypeError(`flags: name "${name}" in lower case, with hyphens and without the leading dashes`);
    if (Object.hasOwn(builtIn, name))
      throw new TypeError(`flags: --${name} is built in; choose another name`);
    if (!Object.hasOwn(AUTHOR_TYPES, type))
      throw new TypeError(
        `flags: the type of --${name} must be one of ${Object.keys(AUTHOR_TYPES).join(', ')}`,
      );
    const shown = fallback === undefined ? '' : `${String(fallback)}${type === 'duration' ? 'ms' : ''}`;
    return [name, { type: AUTHOR_TYPES[type], help: description, default: shown }];
  });
  return Object.fromEntries(entries);
}

function valuesOf<Table extends SettingTable>(
  table: Table,
  given: ReadonlyMap<string, unknown>,
  conflictIn?: ConflictCheck<ValuesOf<Table>>,
): ValuesOf<Table> {
  const entries = Object.entries(table).map(([key, setting]) => [
    key,
    given.get(setting.flag ?? key) ?? defaultOf(setting),
  ]);
  const values = Object.fromEntries(entries) as ValuesOf<Table>;
  const conflict = conflictIn?.(values, (key) => `--${table[key]?.flag}`);
  if (conflict !== undefined) throw new UsageError(conflict);
  return values;
}

export function readCommandLine(args: readonly string[], binary: Binary = {}): CommandLine {
  const { flags: definitions = {} } = binary;
  const builtIn = byFlag(...Object.values(builtInSections(binary)));
  const own = authorFlagTable(definitions, builtIn);
  const all = parseFlags(
    { ...IGNORED_FLAGS, ...REFUSED_FLAGS, ...byFlag(CLOUD_SETTINGS), ...builtIn, ...own },
    args,
  );
  const foreign = [...all.keys()].filter(
    (name) => !Object.hasOwn(own, name) && !Object.hasOwn(builtIn, name),
  );
  const refused = foreign.find((name) => REFUSED_FLAGS[name] && all.get(name) !== '');
  if (refused) throw new UsageError(`--${refused} cannot be honoured: ${REFUSED_FLAGS[refused]?.help}`);

  const given = new Map([...all].filter(([name]) => Object.hasOwn(builtIn, name)));
  const flags = valuesOf(FLAGS, given);
  // Whoever asks for a report expects no writes, so a forgotten --dry-run must not start the controller.
  if (given.has('output') && !flags['dry-run']) throw new UsageError('--output needs --dry-run');
  const nodePredicates = flags['exclude-not-ready-nodes'] ? [nodeIsReady] : [];
  const authorFlags = Object.entries(definitions).map(([name, flag]) => [
    name,
    all.get(name) ?? flag.default,
  ]);
  return {
    flags,
    settings: { ...valuesOf(SETTINGS, given, settingsConflict), nodePredicates },
    lease: flags['leader-elect'] ? valuesOf(LEASE_SETTINGS, given, leaseConflict) : undefined,
    authorFlags: Object.fromEntries(authorFlags) as CommandLine['authorFlags'],
    ignored: foreign.filter((name) => !REFUSED_FLAGS[name]),
  };
}

function describeFlag([name, flag]: [string, Setting]): string {
  const fallback = flag.default && flag.default !== 'false' ? ` (default ${flag.default})` : '';
  return `  --${`${name} ${flag.type.label}`.trim()}${fallback}\n      ${flag.help}\n`;
}

export function helpText(program: Omit<Program, 'chooseCloud'>): string {
  const { name, servicesOnly, otherUsage, providerNames } = program;
  const sections = [
    ...Object.entries(builtInSections(program)),
    [name, authorFlagTable(program.flags ?? {}, {})] as const,
  ];
  const controllers = [
    ...(servicesOnly ? [SERVICE_CONTROLLER] : CLOUD_CONTROLLERS),
    ...Object.keys(program.controllers ?? {}),
  ];
  return [
    `Usage: ${name} [flags]\n${otherUsage ? `       ${otherUsage}\n` : ''}`,
    servicesOnly
      ? 'Gives Kubernetes Services of type LoadBalancer their load balancers.\n'
      : 'Connects a Kubernetes cluster to its cloud: load balancers, Nodes and routes.\n',
    ...(providerNames ? [`Providers: ${providerNames.join(', ')}`] : []),
    `Controllers: ${controllers.join(', ')}\n`,
    ...sections
      .filter(([, table]) => Object.keys(table).length > 0)
      .map(
        ([title, table]) => `${title} flags:\n${Object.entries(byFlag(table)).map(describeFlag).join('')}`,
      ),
    'Flags of Go managers that mean nothing here, such as --profiling, are accepted with a warning.\n',
  ].join('\n');
}
